"""Compares run documents with no server."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernelgauge.cells import Cell
from kernelgauge.comparing.items import Labels, Outcome, failed_cells, list_items, without_passing_crashes
from kernelgauge.comparing.report import Item, Report, Side, build_report
from kernelgauge.comparing.scripts import script_sources
from kernelgauge.detection import Series, Window, compare_runs, relative_spread
from kernelgauge.document import Result, RunDocument
from kernelgauge.errors import UserError
from kernelgauge.explanations.differences import environment_differences
from kernelgauge.shards import describe_missing, join_shards
from kernelgauge.units import parse_unit

_Key = tuple[Cell, str | None, str]


class Documents(NamedTuple):
    """One side: the repeats or shards of one commit, on any number of GPU models."""

    name: str
    runs: Sequence[RunDocument]


def compare_documents(base: Documents, head: Documents) -> Report:
    """GPU models are matched by name. If each side has one, and they differ, those two are compared."""
    base_side, head_side = _side(base), _side(head)
    base_runs, head_runs = _by_gpu(base), _by_gpu(head)
    if len(base_runs) == len(head_runs) == 1 and base_runs.keys() != head_runs.keys():
        (base_side.gpu,), (head_side.gpu,) = base_runs, head_runs
        base_runs = dict(zip(head_runs, base_runs.values(), strict=True))
    items, notes = [], []
    for gpu in sorted({*base_runs, *head_runs}):
        sides = base_runs.get(gpu, []), head_runs.get(gpu, [])
        items += _compare(gpu, *sides, same_model=base_side.gpu is None)
        notes += [f"{gpu}: {note}." for note in _notes(*sides, same_model=base_side.gpu is None)]
    return build_report(base_side, head_side, items, notes)


def _side(documents: Documents) -> Side:
    shas = {run.commit.sha for run in documents.runs}
    if len(shas) > 1:
        raise UserError(f"{documents.name} has runs of {len(shas)} commits, and a side of a comparison is one commit.")
    return Side(name=documents.name, commit=shas.pop())


def _by_gpu(documents: Documents) -> dict[str, list[RunDocument]]:
    grouped: dict[str, list[RunDocument]] = defaultdict(list)
    for run in {run.id: run for run in documents.runs}.values():  # a run given twice is no repeat
        grouped[run.device.model].append(run)
    return grouped


def _compare(gpu: str, base: list[RunDocument], head: list[RunDocument], *, same_model: bool) -> list[Item]:
    columns = DocumentColumns.of([*head, *base], with_cards=same_model)
    before, after = columns.window(base, 0), columns.window(head, 1)
    cells, count = columns.cells, len(columns.places)
    labels = Labels(gpu, cells, columns.units, [None] * count, [True] * count)
    failures = failed_cells(before, cells, outcomes_of(base))
    return list_items(labels, compare_runs(before, after), after, outcomes_of(head), failures)


@dataclass(frozen=True)
class DocumentColumns:
    """Lays the results of run documents out as windows."""

    places: dict[_Key, int]
    series: list[Series]
    units: list[str]
    cards: dict[str | None, int]

    @classmethod
    def of(cls, runs: Sequence[RunDocument], *, with_cards: bool) -> DocumentColumns:
        uuids = dict.fromkeys(run.device.uuid for run in runs if run.device.uuid and with_cards)
        columns = cls({}, [], [], {uuid: number for number, uuid in enumerate(uuids, 1)})
        columns.add(runs)
        return columns

    @property
    def cells(self) -> list[Cell]:
        return [cell for cell, _, _ in self.places]

    def add(self, runs: Sequence[RunDocument]) -> None:
        """Give a column to each of the runs' series that has none."""
        for result in (result for run in runs for result in run.results if result.status == "ok"):
            self._add(result)

    def _add(self, result: Result) -> None:
        unit, better = parse_unit(result.unit or "").stored, result.better or "lower"
        column = self.places.setdefault(_key(result), len(self.places))
        if column == len(self.series):
            described = (result.benchmark, result.params, result.provider, result.metric or "", result.timer)
            self.series.append(Series(*described, better))
            self.units.append(unit)
        elif (unit, better) != (first := (self.units[column], self.series[column].better)):
            kinds = " and in ".join("{} ({} is better)".format(*kind) for kind in ((unit, better), first))
            raise UserError(f"The {result.metric} of {result.cell} comes in {kinds}, which do not compare.")

    def window(self, runs: Sequence[RunDocument], commit: int) -> Window:
        shape = (len(runs), len(self.series))
        values, spread, tainted = np.full(shape, np.nan), np.full(shape, np.nan), np.zeros(shape, np.bool_)
        for row, run in enumerate(runs):
            for result in (result for result in run.results if result.status == "ok"):
                at = row, self.places[_key(result)]
                values[at] = (result.value or 0.0) * parse_unit(result.unit or "").scale
                spread[at], tainted[at] = relative_spread(result.samples), result.tainted is not None
        cards = np.array([self.cards.get(run.device.uuid, 0) for run in runs], np.int64)
        return Window(self.series, np.full(len(runs), commit), values, tainted, spread, cards=cards)


def _key(result: Result) -> _Key:
    return result.cell, result.metric, result.timer


def outcomes_of(runs: Sequence[RunDocument]) -> list[Outcome]:
    outcomes = [
        Outcome(row, result.cell, result.cell, result.status, result.message, tainted=result.tainted is not None)
        for row, run in enumerate(runs)
        for result in run.results
        if result.status != "ok"
    ]
    origins = (run.origin.model_dump() if run.origin else None for run in runs)
    return without_passing_crashes(outcomes, [script_sources(origin) for origin in origins])


def _notes(base: list[RunDocument], head: list[RunDocument], *, same_model: bool) -> Iterator[str]:
    for side, runs in (("base", base), ("head", head)):
        if not runs:
            yield f"the {side} was not measured"
        groups = join_shards(run.shard for run in runs if run.shard)
        yield from (f"the {side}'s {describe_missing(group)}" for group in groups if group.missing)
    if base and head:
        if changes := environment_differences(base[-1].environment, head[-1].environment):
            yield f"the environment differs: {', '.join(change.text for change in changes)}"
        cards = [{run.device.uuid for run in runs if run.device.uuid} for runs in (base, head)]
        if same_model and all(cards) and cards[0].isdisjoint(cards[1]):
            yield "the two sides ran on different cards"
