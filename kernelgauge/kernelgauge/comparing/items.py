"""Joins the statistics' verdicts with the cells that have no number."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, repeat
from operator import attrgetter, itemgetter
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from kernelgauge.cells import Cell
from kernelgauge.comparing.report import Item, ItemVerdict
from kernelgauge.comparing.scripts import clean_runs, is_crash, is_same_error
from kernelgauge.detection import Comparison, Series, Window
from kernelgauge.detection.window import Flags, Floats
from kernelgauge.document import FAILED_STATUSES, Status

TOO_NOISY = "too noisy to tell"
_NOT_MEASURED = "not measured"
_NOTE_LENGTH = 500
_GRAVITY = ("skipped", "timeout", "error", "incorrect")


class Outcome(NamedTuple):
    """A cell whose status was not ok in one run."""

    run: int  # its place among the runs
    key: Hashable  # equal for equal cells
    cell: Cell
    status: Status
    message: str | None
    gates: bool = True
    tainted: bool = False

    @property
    def note(self) -> str:
        return f"{self.status}: {self.message[:_NOTE_LENGTH]}" if self.message else self.status


class Ancestor(NamedTuple):
    sha: str
    commits_back: int


@dataclass(frozen=True)
class Labels:
    """What the statistics do not know about a window's columns."""

    gpu: str
    cell_keys: Sequence[Hashable]
    units: Sequence[str]
    series_ids: Sequence[int | None]
    gates: Sequence[bool]
    ancestors: Mapping[int, Ancestor] = field(default_factory=dict)  # by the base window's commit


class Evidence(NamedTuple):
    """Some runs on one GPU model, and the branch that they are judged against."""

    labels: Labels
    history: Window
    position: int  # of the base
    head: Window
    outcomes: Sequence[Outcome] = ()  # the head's
    base_failures: Mapping[Hashable, Outcome] = MappingProxyType({})


def standing_outcomes(outcomes: Iterable[Outcome], measured: Collection[Hashable]) -> dict[Hashable, Outcome]:
    """By cell, but none if a repeat measured the cell. A wrong result stands even then: it is no accident."""
    gravest = {outcome.key: outcome for outcome in sorted(outcomes, key=lambda o: _GRAVITY.index(o.status))}
    return {key: outcome for key, outcome in gravest.items() if key not in measured or outcome.status == "incorrect"}


def without_passing_crashes(outcomes: Sequence[Outcome], sources: Sequence[Mapping[str, str]]) -> list[Outcome]:
    """Of one commit's runs, with each one's `script_sources`. As for a cell, a repeat that works undoes a crash."""
    crashed: dict[Cell, set[int]] = defaultdict(set)
    for outcome in outcomes:
        if is_crash(outcome.cell, outcome.status):
            crashed[outcome.cell].add(outcome.run)
    passed = {cell for cell, runs in crashed.items() if clean_runs(sources, cell.benchmark, runs)}
    return [outcome for outcome in outcomes if not (outcome.cell in passed and outcome.status == "error")]


def measured_cells(window: Window, cell_keys: Sequence[Hashable]) -> set[Hashable]:
    return set(compress(cell_keys, _in_any_run(np.isfinite(window.values))))


def failed_cells(window: Window, cell_keys: Sequence[Hashable], outcomes: Iterable[Outcome]) -> dict[Hashable, Outcome]:
    standing = standing_outcomes(outcomes, measured_cells(window, cell_keys))
    return {key: outcome for key, outcome in standing.items() if outcome.status in FAILED_STATUSES}


def list_items(
    labels: Labels,
    comparison: Comparison,
    head: Window,
    outcomes: Iterable[Outcome],
    base_failures: Mapping[Hashable, Outcome],
) -> list[Item]:
    """An item for each column, and for each failed cell that has none."""
    standing = standing_outcomes(outcomes, measured_cells(head, labels.cell_keys))
    measured = np.isfinite(head.values)
    trusted = measured if head.tainted is None else measured & ~head.tainted
    numbers = (comparison.before, comparison.after, comparison.change, comparison.low, comparison.high)
    ancestors = [labels.ancestors.get(commit, (None, None)) for commit in comparison.base_commits.tolist()]
    # Column by column, in the order of Item's fields: with keywords, 10,000 of them take three times as long.
    fields: list[Any] = [
        *(comparison.verdicts, repeat(labels.gpu), *_attributes(head.series, "benchmark", "params", "provider")),
        *(labels.gates, labels.series_ids, *_attributes(head.series, "metric", "timer"), labels.units),
        *(*_attributes(head.series, "better"), *map(_or_none, numbers)),
        *(map(itemgetter(0), ancestors), map(itemgetter(1), ancestors)),
    ]
    items = list(map(Item, *fields))
    for item, key, has_value, is_trusted in zip(
        items, labels.cell_keys, _in_any_run(measured), _in_any_run(trusted), strict=True
    ):
        if outcome := standing.get(key):
            _blank(item, "failed" if outcome.status in FAILED_STATUSES else "missing", outcome.note)
            item.already_failed = item.verdict == "failed" and key in base_failures
        elif not has_value:
            _blank(item, "missing", _NOT_MEASURED)
        elif item.verdict == "unknown":
            item.note = "tainted" if not is_trusted else "no baseline" if item.base is None else TOO_NOISY
    with_series = set(labels.cell_keys) if standing else set()
    has_lost_series = bool(standing) and any(item.note == _NOT_MEASURED for item in items)
    for _, key, cell, status, message, gates, _ in standing.values():
        if status in FAILED_STATUSES and key not in with_series:
            items.append(item := Item("failed", labels.gpu, cell.benchmark, cell.params, cell.provider, gates))
            item.already_failed, item.note = key in base_failures, standing[key].note
            if item.already_failed and has_lost_series and is_crash(cell, status):
                item.already_failed = is_same_error(message, base_failures[key].message)
    return items


def _attributes(series: Sequence[Series], *names: str) -> list[Iterable[Any]]:
    return [map(attrgetter(name), series) for name in names]


def _blank(item: Item, verdict: ItemVerdict, note: str) -> None:
    item.verdict, item.note = verdict, note
    item.head = item.change = item.low = item.high = None


def _in_any_run(flags: Flags) -> list[bool]:
    return list(np.asarray(flags.any(0)).tolist())


def _or_none(numbers: Floats) -> list[Any]:
    boxed = numbers.astype(object)
    boxed[~np.isfinite(numbers)] = None
    return list(boxed.tolist())
