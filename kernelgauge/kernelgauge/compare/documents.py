"""Compares run documents with no server."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kernelgauge.compare.comparison import compare_sides
from kernelgauge.compare.descriptions import environment_differences
from kernelgauge.compare.outcomes import Outcome, script_sources
from kernelgauge.compare.report import Item, Report, Side, build_report
from kernelgauge.compare.sides import NEW_IDS, Sides
from kernelgauge.compare.spelling import by_benchmark, respelled
from kernelgauge.detection.history import Columns, RunVector
from kernelgauge.detection.lanes import Environment, Run, Timeline
from kernelgauge.detection.window import DEFAULT_MIN_EFFECT, Series, relative_spreads
from kernelgauge.document.cells import Cell
from kernelgauge.document.schema import Result, RunDocument
from kernelgauge.document.shards import describe_missing, join_shards
from kernelgauge.document.units import parse_unit
from kernelgauge.errors import UserError

_NO_COLUMNS = Columns(np.empty(0, np.int32), [], [], [])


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
    read = DocumentRuns()
    head = [run.model_copy(update={"results": respelled(run, lambda _: _cells_of(base))}) for run in head]
    after, before = [read.add(run, 1) for run in head], [read.add(run, 0) for run in base]
    past = Timeline(before, [0, 1]).runs
    sides = Sides(gpu, read.columns, read.vectors, read.outcomes, past, 0, after, sources=read.sources)
    return compare_sides(replace(sides, other_model=not same_model, results=read.results))


def _cells_of(runs: list[RunDocument]) -> dict[str, list[Cell]]:
    return by_benchmark(result.cell for run in runs for result in run.results)


def timer_revisions(document: RunDocument) -> dict[str, int]:
    return {result.timer: result.timer_revision for result in document.results if result.timer_revision != 1}


def vector_of(results: Sequence[Result], series_ids: Sequence[int], fingerprint_ids: Sequence[int | None]) -> RunVector:
    """Pack `ok` results into a vector, in their stored units."""
    order = np.argsort(series_ids)
    return RunVector(
        np.array([(one.value or 0.0) * parse_unit(str(one.unit)).scale for one in results], np.float64)[order],
        np.array(series_ids, np.int32)[order],
        relative_spreads([one.samples or () for one in results]).astype(np.float32)[order],
        np.array([fingerprint_id or 0 for fingerprint_id in fingerprint_ids], np.int32)[order],
        np.array([one.tainted is not None for one in results], np.bool_)[order],
    )


class DocumentRuns:
    """Run documents in the form of stored runs. Series and cells keep the ids that a server has for them."""

    def __init__(
        self,
        known: Columns = _NO_COLUMNS,
        cell_ids: Mapping[Cell, int] | None = None,
        min_effect: Callable[[str], float] = lambda _: DEFAULT_MIN_EFFECT,
        *,
        keeps_results: bool = True,  # which only a diagnosis reads
    ) -> None:
        self._ids, self._series = known.ids.tolist(), list(known.series)
        self._cells, self._units = list(known.cell_ids), list(known.units)
        self._places = {
            (cell, s.metric, s.timer): at for at, (cell, s) in enumerate(zip(self._cells, self._series, strict=True))
        }
        self._cell_ids, self._min_effect = dict(cell_ids or {}), min_effect
        self._fingerprints: dict[str, int] = {}
        self._results: dict[int, dict[int, Result]] = {}
        self._keeps_results = keeps_results
        self.vectors: dict[int, RunVector] = {}
        self.outcomes: list[Outcome] = []
        self.sources: dict[int, dict[str, str]] = {}

    @property
    def columns(self) -> Columns:
        return Columns(np.array(self._ids, np.int32), self._series, self._cells, self._units)

    def add(self, document: RunDocument, commit: int, fingerprint_ids: Sequence[int | None] | None = None) -> Run:
        """`fingerprint_ids` are a server's, for the `ok` results."""
        run_id, measured = NEW_IDS + len(self.vectors), [one for one in document.results if one.status == "ok"]
        known = fingerprint_ids or [None] * len(measured)
        prints = [stored or self._fingerprint_id(one) for one, stored in zip(measured, known, strict=True)]
        series_ids = list(map(self._series_id, measured))
        self.vectors[run_id] = vector_of(measured, series_ids, prints)
        if self._keeps_results:
            self._results[run_id] = dict(zip(series_ids, measured, strict=True))
        self.sources[run_id] = script_sources(document.origin.model_dump() if document.origin else None)
        self.outcomes += [
            Outcome(run_id, self._cell_id(one.cell), one.cell, one.status, one.message, one.tainted is not None)
            for one in document.results
            if one.status != "ok"
        ]
        environment = Environment.of(
            document.environment, document.local_builds, timer_revisions(document), document.check_revision
        )
        time = document.measured_at.timestamp() if document.measured_at else 0.0
        return Run(run_id, commit, time, document.device.uuid or None, environment)

    def results(self, run_id: int, series_ids: Collection[int]) -> dict[int, Result]:
        return {series_id: self._results[run_id][series_id] for series_id in series_ids}

    def _fingerprint_id(self, result: Result) -> int | None:
        text = result.fingerprint.model_dump_json() if result.fingerprint else None
        return self._fingerprints.setdefault(text, NEW_IDS + len(self._fingerprints)) if text else None

    def _cell_id(self, cell: Cell) -> int:
        return self._cell_ids.setdefault(cell, NEW_IDS + len(self._cell_ids))

    def _series_id(self, result: Result) -> int:
        cell_id, unit, better = (
            self._cell_id(result.cell),
            parse_unit(result.unit or "").stored,
            result.better or "lower",
        )
        at = self._places.setdefault((cell_id, result.metric or "", result.timer), len(self._ids))
        if at == len(self._ids):
            described = (result.benchmark, result.params, result.provider, result.metric or "", result.timer)
            self._series.append(Series(*described, better, self._min_effect(result.benchmark)))
            self._ids.append(NEW_IDS + at)
            self._cells.append(cell_id)
            self._units.append(unit)
        elif (unit, better) != (first := (self._units[at], self._series[at].better)):
            kinds = " and in ".join("{} ({} is better)".format(*kind) for kind in ((unit, better), first))
            raise UserError(f"The {result.metric} of {result.cell} comes in {kinds}, which do not compare.")
        return int(self._ids[at])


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
