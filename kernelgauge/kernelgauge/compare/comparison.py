"""Gives each series of two sides its verdict and the reason for it. `_Comparison._judged` has the rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import compress, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from kernelgauge.compare.outcomes import Outcome
from kernelgauge.compare.report import REASON_NOTES, Item, ItemVerdict, Reason, to_diagnose
from kernelgauge.compare.sides import NEW_IDS, Failures, Layout, Sides
from kernelgauge.compare.significance import Differences, find_differences
from kernelgauge.detection.arrays import Flags, Floats, Ints, median
from kernelgauge.detection.lanes import Environment, Run
from kernelgauge.detection.window import Series, Window
from kernelgauge.diagnosis.diagnosis import diagnose
from kernelgauge.diagnosis.kernels import Evidence

# These keep the gate from passing if the cell looks slower, and the others whatever its value.
_UNJUDGED_IF_SLOWER: tuple[Reason, ...] = (
    "disturbed",
    "other environment",
    "distant baseline",
    "tainted baseline",
    "tainted",
)
_UNJUDGED: tuple[Reason, ...] = ("skipped", "other timer", "no baseline")


def compare_sides(sides: Sides) -> list[Item]:
    """An item for each series of the head in each lane, for those that only the base has, and for failed cells."""
    return _Comparison(sides).items()


class _Source(NamedTuple):
    """The runs from which a series' two values come."""

    series_id: int
    base: list[int]
    head: list[int]


class _Comparison:
    def __init__(self, sides: Sides) -> None:
        self._sides, self._columns, self._layout = sides, sides.columns, Layout(sides)
        self._failures, self._gates = Failures(self._layout), cache(sides.gates)
        self._regressed: list[tuple[Item, _Source]] = []  # the worst of each environment

    def items(self) -> list[Item]:
        sides, measured = self._sides, np.isfinite(self._layout.window.values)
        nearest = max((run.commit for run in sides.past if run.commit <= sides.base), default=None)
        at_base = {run.environment for run in sides.past if run.commit == nearest}
        items: list[Item] = []
        taken: dict[int, Flags] = defaultdict(lambda: np.zeros(len(self._columns.ids), bool))
        failed: set[int] = set()
        # Of a lane's several environments, the base's own shows best what the head did, and otherwise the newest.
        for environment in sorted(
            self._layout.head_rows, key=lambda one: (one not in at_base, -self._layout.head_rows[one][0])
        ):
            rows, done = self._layout.head_rows[environment], taken[self._layout.own_lane[environment]]
            outcomes = self._failures.at_head(
                [self._layout.runs[row] for row in rows], np.asarray(measured[rows].any(0))
            )
            stopped = np.isin(self._columns.cell_ids, list(outcomes))
            own = np.flatnonzero(measured[rows].any(0) & ~done & ~stopped)
            done[own] = True
            items += [*self._judged(environment, rows, own), *self._stopped(environment, outcomes)]
            failed.update(outcomes)
        left_out = measured[: len(sides.past)][self._layout.past.commits == nearest].any(0)
        left_out &= ~np.any([*taken.values(), np.isin(self._columns.cell_ids, list(failed))], axis=0)
        items += self._without_value(
            np.flatnonzero(left_out), self._layout.earlier & self._layout.past.usable, "not measured"
        )
        known = compress(
            self._columns.series, np.asarray((self._layout.past.usable & self._layout.earlier).any(0)).tolist()
        )
        _mark_unjudged(items, known, is_gated=sides.exact is not None)
        self._diagnose()
        return items

    def _diagnose(self) -> None:
        sources = {id(item): source for item, source in self._regressed}
        chosen = [(item, sources[id(item)]) for item in to_diagnose(item for item, _ in self._regressed)]
        wanted: dict[int, set[int]] = defaultdict(set)
        for _, source in chosen:
            for run in (*source.base, *source.head):
                wanted[run].add(source.series_id)
        results = {run: self._sides.results(run, series_ids) for run, series_ids in wanted.items()}
        for item, (series_id, *sides) in chosen:
            before, after = (Evidence.of(filter(None, (results[run].get(series_id) for run in own))) for own in sides)
            item.diagnosis = diagnose(before, after, item.worsening)

    def _judged(self, environment: Environment, rows: list[int], columns: Ints) -> list[Item]:
        if not len(columns):
            return []
        sides, (in_lane, chosen) = self._sides, self._layout.history_for(environment)
        history = replace(self._layout.past, tainted=~chosen).columns(columns)
        head = self._layout.window.rows(rows).columns(columns)
        neighbours = self._layout.neighbours(environment, columns) if sides.beside else None
        found = find_differences(history, sides.base, head, neighbours, other_model=sides.other_model)

        def of_base_run(fact: Callable[[Run], object]) -> Flags:
            return np.array([*(bool(fact(run)) for run in sides.past), False])[found.base_row]

        tainted, has_base = ~head.has_value, found.base_row >= 0
        commits = np.append(history.commits, -1)[found.base_row]
        spoilt = (np.isfinite(history.values) & ~self._layout.past.usable[:, columns] & self._layout.earlier).any(0)
        spoilt &= (
            np.where(np.isfinite(history.values) & self._layout.earlier, history.commits[:, None], -1).max(
                0, initial=-1
            )
            > commits
        )
        moved, in_head = found.worse | found.better, {run.id for run in sides.head}
        itself = of_base_run(lambda run: run.id in in_head) & ~tainted
        distant = moved & (commits < (sides.base if sides.exact is None else sides.exact)) & (not sides.other_model)
        crossed = of_base_run(lambda run: sides.exact is not None and run.environment.differs_from(environment))
        gpu_is_new = not (self._layout.past.usable & self._layout.earlier).any()
        cases: list[tuple[Flags, ItemVerdict, Reason | None]] = [
            (itself, "same", None),
            (tainted, "unknown", "tainted"),
            (~has_base & (in_lane[:, columns] & self._layout.earlier).any(0), "unknown", "timer revised"),
            (~has_base & spoilt, "unknown", "tainted baseline"),
            (~has_base, "unknown", "no baseline" if gpu_is_new else "new"),
            (found.same, "same", None),
            (~moved, "unknown", "too noisy"),
            (distant & found.later_as_head & (not sides.is_on_branch), "unknown", "inherited"),
            (~found.corroborated & found.disturbed, "unknown", "disturbed"),
            (~found.corroborated, "unknown", "unconfirmed"),
            (distant & ~found.later_as_base & spoilt, "unknown", "tainted baseline"),
            (distant & ~found.later_as_base, "unknown", "distant baseline"),
            (crossed, "unknown", "other environment"),
            (found.worse, "slower" if sides.other_model else "regressed", None),
            (found.better, "faster" if sides.other_model else "improved", None),
        ]
        case = np.argmax([flags for flags, _, _ in cases], axis=0)
        items = self._new_items(columns, _numbers(found, head, tainted, itself), commits)
        lane = self._layout.lane_name(environment)
        for item, index, series in zip(items, case.tolist(), head.series, strict=True):
            _, item.verdict, item.reason = cases[index]
            item.lane = lane
            if item.reason:
                item.note = REASON_NOTES[item.reason]
                item.unjudged = item.reason in _UNJUDGED_IF_SLOWER and item.worsening >= series.min_effect
        places = {id(item): at for at, item in enumerate(items) if item.verdict == "regressed"}
        for item in to_diagnose(items[at] for at in places.values()):
            at = places[id(item)]
            at_base = compress(sides.past, history.usable[:, at] & (history.commits == commits[at]))
            at_head = (self._layout.runs[row] for row in compress(rows, head.usable[:, at]))
            runs = [run.id for run in at_base], [run.id for run in at_head]
            self._regressed.append((item, _Source(int(self._columns.ids[columns[at]]), *runs)))
        return items

    def _new_items(self, columns: Ints, numbers: Sequence[Floats], base_commits: Ints) -> list[Item]:
        sides, own = self._sides, self._columns.pick(columns)
        ancestors = {
            at: (sides.shas[at], sides.base - at) for at in set(base_commits.tolist()) if 0 <= at < len(sides.shas)
        }
        shas, backs = (
            zip(*(ancestors.get(at, (None, None)) for at in base_commits.tolist()), strict=True)
            if len(columns)
            else ((), ())
        )
        gates = [self._gates(one.benchmark, one.provider) for one in own.series]
        ids = [series_id if series_id < NEW_IDS else None for series_id in own.ids.tolist()]
        # Column by column, in the order of Item's fields: with keywords, 10,000 of them take three times as long.
        fields: list[Any] = [
            *(repeat("missing"), repeat(sides.gpu), *_attributes(own.series, "benchmark", "params", "provider")),
            *(gates, ids, *_attributes(own.series, "metric", "timer"), own.units, *_attributes(own.series, "better")),
            *(*map(_or_none, numbers[:5]), shas, backs, repeat(False), repeat(None), *map(_or_none, numbers[5:])),
        ]
        return list(map(Item, *fields))

    def _without_value(self, columns: Ints, usable: Flags, reason: Reason) -> list[Item]:
        commits = np.where(usable[:, columns], self._layout.past.commits[:, None], -1)
        nearest, nothing = commits.max(0, initial=-1), np.full(len(columns), np.nan)
        values = np.where((commits == nearest) & (commits >= 0), self._layout.past.values[:, columns], np.nan)
        items = self._new_items(columns, [median(np.column_stack([values.T, nothing])), *[nothing] * 6], nearest)
        for item in items:
            item.reason, item.note = reason, REASON_NOTES[reason]
        return items

    def _stopped(self, environment: Environment, outcomes: Mapping[int, Outcome]) -> Iterable[Item]:
        """The cells that failed or were skipped: an item for each series with a baseline, or else one for the cell."""
        if not outcomes:
            return
        usable = self._layout.history_for(environment)[0] & self._layout.earlier
        worked = np.where(usable, self._layout.past.commits[:, None], -1).max(0, initial=-1)
        columns = np.array(
            [c for key in outcomes for c in self._layout.columns_of_cell.get(key, ()) if worked[c] >= 0], int
        )
        of_cell: dict[int, list[Item]] = defaultdict(list)
        for column, item in zip(columns.tolist(), self._without_value(columns, usable, "skipped"), strict=True):
            of_cell[self._columns.cell_ids[column]].append(item)
        at_base = self._failures.at_base(environment, outcomes, worked)
        for key, outcome in outcomes.items():
            cell, old = outcome.cell, at_base.get(key)
            gates = self._gates(cell.benchmark, cell.provider)
            bare = Item("missing", self._sides.gpu, cell.benchmark, cell.params, cell.provider, gates)
            never_ran = outcome.status == "skipped" and (old is None or old.status == "skipped")
            is_revised = self._failures.is_down_to_checks(environment, outcome, old)
            for item in of_cell[key] or ([] if never_ran else [bare]):
                item.status, item.note = outcome.status, outcome.note
                item.lane = self._layout.lane_name(environment)
                if outcome.status == "skipped":
                    item.reason = "skipped at the base" if old and old.status == "skipped" else "skipped"
                else:
                    item.verdict = "failed"
                    item.reason = "checks revised" if is_revised else "tainted" if outcome.tainted else None
                    item.already_failed = old is not None and self._failures.is_inherited(old, outcome)
                    item.unjudged = item.reason == "tainted" and not item.already_failed
                yield item


def _numbers(found: Differences, head: Window, tainted: Flags, itself: Flags) -> list[Floats]:
    """The numeric columns, in the order of Item's fields. A tainted value is shown, with its change."""
    value = np.where(tainted, median(head.values.T), found.head)
    with np.errstate(all="ignore"):
        change = np.where(tainted, (value - found.base) / np.abs(found.base), found.change)
    levels = (np.where(itself, value, level) for level in (found.base, np.where(tainted, np.nan, found.expected)))
    changes = (np.where(itself, 0, one) for one in (change, found.low, found.high, found.expected_change))
    return [next(levels), value, next(changes), next(changes), next(changes), next(levels), next(changes)]


def _attributes(series: Sequence[object], *names: str) -> list[Iterable[Any]]:
    return [map(attrgetter(name), series) for name in names]


def _or_none(numbers: Floats) -> list[Any]:
    boxed = numbers.astype(object)
    boxed[~np.isfinite(numbers)] = None
    return list(boxed.tolist())


def _mark_unjudged(items: Sequence[Item], known: Iterable[Series], *, is_gated: bool) -> None:
    """Mark what a run tried and got no answer for, which keeps the gate from passing, unlike what is merely new.

    `known` are the series that have a baseline, at the base or before.
    """
    open_ones = {item.benchmark for item in items if item.reason and item.reason != "not measured"}
    of_benchmark: dict[str, tuple[list[Item], list[Series]]] = defaultdict(lambda: ([], []))
    for item in (item for item in items if item.benchmark in open_ones):
        of_benchmark[item.benchmark][0].append(item)
    for series in (series for series in known if series.benchmark in open_ones):
        of_benchmark[series.benchmark][1].append(series)
    for own, own_series in of_benchmark.values():
        _mark_benchmark(own, own_series)
        for item in own:
            item.unjudged &= item.gates and is_gated


def _mark_benchmark(items: Sequence[Item], known: Sequence[Series]) -> None:
    axes = {frozenset(series.params) for series in known}
    timed = set(map(_without_timer, known))
    timed -= {_without_timer(item) for item in items if item.base is not None and item.head is not None}
    tried = [item for item in items if item.gates and item.reason not in ("not measured", "skipped at the base")]
    answered = {item.metric for item in tried if _is_answered(item)}
    unanswered = bool(axes) and not answered
    lacks_some = any(item.reason == "not measured" for item in items)
    for item in tried:
        if item.reason == "new" and _without_timer(item) in timed:
            item.reason = "other timer"
        elif item.reason == "new" and axes and frozenset(item.params) not in axes and (unanswered or lacks_some):
            item.reason, item.unjudged = "other axes", True
        elif item.reason == "new" and unanswered:
            item.reason = "no baseline"
        item.unjudged |= unanswered or item.reason in _UNJUDGED
        item.unjudged |= item.reason == "tainted baseline" and item.base is None
        item.unjudged |= item.reason == "tainted" and item.base is not None and item.metric not in answered
        item.note = item.note if item.status or not item.reason else REASON_NOTES[item.reason]


def _without_timer(one: Item | Series) -> object:
    return frozenset(one.params.items()), one.provider, one.metric


def _is_answered(item: Item) -> bool:
    if item.reason in ("unconfirmed", "disturbed", "other environment", "distant baseline", "tainted baseline"):
        return item.worsening < 0
    return item.reason in (None, "inherited", "timer revised", "checks revised") or item.already_failed
