"""Compares two sides on one GPU model: picks each series' lane and baseline, and gives it a verdict and a reason."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import compress, repeat
from operator import attrgetter
from typing import Any

import numpy as np

from kernelgauge.compare.coverage import IF_SLOWER, mark_unjudged
from kernelgauge.compare.outcomes import Outcome, clean_runs, is_crash, is_same_error, standing_outcomes, undone_crashes
from kernelgauge.compare.report import REASON_NOTES, Item, ItemVerdict, Reason
from kernelgauge.compare.significance import Differences, Neighbours, find_differences
from kernelgauge.detection.arrays import median
from kernelgauge.detection.history import Columns, RunVector, lay_out, revisions_of
from kernelgauge.detection.lanes import NO_LANE, Environment, Run, distance, lane_names
from kernelgauge.detection.window import Flags, Floats, Ints, Window
from kernelgauge.document import FAILED_STATUSES

NEW_IDS = 2**30  # from here on, ids stand for series and cells that no server has


@dataclass(frozen=True)
class Sides:
    gpu: str
    columns: Columns  # the head's series and the base's, and others of a benchmark that lacks a baseline for some
    vectors: Mapping[int, RunVector]  # by run
    outcomes: Sequence[Outcome]  # of those runs, keyed by the cell's id
    past: Sequence[Run]  # around the base, in order and in their lanes
    base: int  # a position
    head: Sequence[Run]  # in order of time. Those that are not on a branch have no lane yet
    shas: Sequence[str] = ()  # by position
    beside: Sequence[Run] = ()  # the head's neighbours, if it is on a tracked branch
    # Only where the head answers for the difference, as against its merge base: the commit that its baselines are at.
    exact: int | None = None
    other_model: bool = False
    gates: Callable[[str, str], bool] = lambda _benchmark, _provider: True
    sources: Mapping[int, Mapping[str, str]] = field(default_factory=dict)  # by run, if a script crashed


def rank_lanes(environment: Environment, past: Sequence[Run], base: int) -> list[int]:
    """The lanes that measured the base or an ancestor, first the one whose environment is the most alike."""
    last = {run.lane: run for run in past if run.commit <= base and run.lane != NO_LANE}
    exact = {run.lane for run in past if run.environment.versions == environment.versions}
    return sorted(last, key=lambda n: (n not in exact, distance(last[n].environment, environment), -last[n].commit))


def compare_sides(sides: Sides) -> list[Item]:
    """An item for each series of the head in each lane, for those that only the base has, and for failed cells."""
    return _Comparison(sides).items()


class _Comparison:
    def __init__(self, sides: Sides) -> None:
        self._sides, self._columns = sides, sides.columns
        self._runs = [*sides.past, *sides.head, *sides.beside]
        self._window = lay_out(sides.columns, self._runs, sides.vectors)
        self._past = self._window.rows(slice(len(sides.past)))
        self._earlier = (self._past.commits <= sides.base)[:, None]
        self._gates = cache(sides.gates)
        self._groups: dict[Environment, list[int]] = defaultdict(list)
        for row, run in enumerate(sides.head, len(sides.past)):
            self._groups[run.environment].append(row)
        self._lanes = {one: rank_lanes(one, sides.past, sides.base) or [0] for one in self._groups}
        # An environment that the base's branch does not know borrows a lane's history, but is not part of that lane.
        known = {run.environment for run in sides.past}
        self._own_lane = {
            one: lanes[0] if one in known else -n for n, (one, lanes) in enumerate(self._lanes.items(), 2)
        }
        self._names = lane_names(run._replace(lane=self._own_lane[run.environment]) for run in sides.head)

    def items(self) -> list[Item]:
        sides, measured = self._sides, np.isfinite(self._window.values)
        nearest = max((run.commit for run in sides.past if run.commit <= sides.base), default=None)
        at_base = {run.environment for run in sides.past if run.commit == nearest}
        items: list[Item] = []
        taken: dict[int, Flags] = defaultdict(lambda: np.zeros(len(self._columns.ids), bool))
        failed: set[int] = set()
        # Of a lane's several environments, the base's own shows best what the head did, and otherwise the newest.
        for environment in sorted(self._groups, key=lambda one: (one not in at_base, -self._groups[one][0])):
            rows, done = self._groups[environment], taken[self._own_lane[environment]]
            outcomes = self._standing([self._runs[row] for row in rows], np.asarray(measured[rows].any(0)))
            stopped = np.isin(self._columns.cell_ids, list(outcomes))
            own = np.flatnonzero(measured[rows].any(0) & ~done & ~stopped)
            done[own] = True
            items += [*self._judged(environment, rows, own), *self._stopped(environment, outcomes)]
            failed.update(outcomes)
        left_out = measured[: len(sides.past)][self._past.commits == nearest].any(0)
        left_out &= ~np.any([*taken.values(), np.isin(self._columns.cell_ids, list(failed))], axis=0)
        items += self._without_value(np.flatnonzero(left_out), self._earlier & self._past.usable, "not measured")
        known = compress(self._columns.series, np.asarray((self._past.usable & self._earlier).any(0)).tolist())
        mark_unjudged(items, known, is_gated=sides.exact is not None)
        return items

    def _history_for(self, environment: Environment) -> tuple[Flags, Flags]:
        """[run, series]: the past's values in the nearest lane that has the series, and those of the head's timers."""
        past, usable = self._sides.past, self._past.usable
        if all(run.environment == environment for run in past):
            return usable, usable
        lanes, same = np.array([run.lane for run in past]), np.array([r.environment == environment for r in past])
        chosen, lacking = np.zeros_like(usable), np.ones(usable.shape[1], bool)
        for lane in self._lanes[environment]:
            chosen |= (own := usable & ((lanes == lane) | same)[:, None] & lacking)
            lacking &= ~(own & self._earlier).any(0)
        commits = self._past.commits[:, None]
        nearest = np.where(chosen & self._earlier, commits, -1).max(0)
        chosen &= ~((chosen & same[:, None] & (commits == nearest)).any(0) & (commits >= nearest) & ~same[:, None])
        revisions = revisions_of([*past, Run(0, 0, 0, environment=environment)], self._columns.series)
        return chosen, chosen & (revisions[:-1] == revisions[-1])

    def _judged(self, environment: Environment, rows: list[int], columns: Ints) -> list[Item]:
        if not len(columns):
            return []
        sides, (in_lane, chosen) = self._sides, self._history_for(environment)
        history = replace(self._past, tainted=~chosen).columns(columns)
        head = self._window.rows(rows).columns(columns)
        neighbours = self._neighbours(environment, columns) if sides.beside else None
        found = find_differences(history, sides.base, head, neighbours, other_model=sides.other_model)

        def of_base_run(fact: Callable[[Run], object]) -> Flags:
            return np.array([*(bool(fact(run)) for run in sides.past), False])[found.base_row]

        tainted, has_base = ~head.has_value, found.base_row >= 0
        commits = np.append(history.commits, -1)[found.base_row]
        spoilt = (np.isfinite(history.values) & ~self._past.usable[:, columns] & self._earlier).any(0)
        spoilt &= (
            np.where(np.isfinite(history.values) & self._earlier, history.commits[:, None], -1).max(0, initial=-1)
            > commits
        )
        moved, in_head = found.worse | found.better, {run.id for run in sides.head}
        itself = of_base_run(lambda run: run.id in in_head) & ~tainted
        distant = moved & (commits < (sides.base if sides.exact is None else sides.exact)) & (not sides.other_model)
        crossed = of_base_run(lambda run: sides.exact is not None and run.environment.differs_from(environment))
        gpu_is_new = not (self._past.usable & self._earlier).any()
        # On the base's own branch, the later value may be the head's or follow from it.
        on_branch = bool(sides.beside) or any(run.id in in_head for run in sides.past)
        cases: list[tuple[Flags, ItemVerdict, Reason | None]] = [
            (itself, "same", None),
            (tainted, "unknown", "tainted"),
            (~has_base & (in_lane[:, columns] & self._earlier).any(0), "unknown", "timer revised"),
            (~has_base & spoilt, "unknown", "tainted baseline"),
            (~has_base, "unknown", "no baseline" if gpu_is_new else "new"),
            (found.same, "same", None),
            (~moved, "unknown", "too noisy"),
            (distant & found.later_as_head & (not on_branch), "unknown", "inherited"),
            (~found.firm & found.disturbed, "unknown", "disturbed"),
            (~found.firm, "unknown", "unconfirmed"),
            (distant & ~found.later_as_base & spoilt, "unknown", "tainted baseline"),
            (distant & ~found.later_as_base, "unknown", "distant baseline"),
            (crossed, "unknown", "other environment"),
            (found.worse, "slower" if sides.other_model else "regressed", None),
            (found.better, "faster" if sides.other_model else "improved", None),
        ]
        case = np.argmax([flags for flags, _, _ in cases], axis=0)
        items = self._new_items(columns, _numbers(found, head, tainted, itself), commits)
        lane = self._names.get(self._own_lane[environment])
        for item, index, series in zip(items, case.tolist(), head.series, strict=True):
            _, item.verdict, item.reason = cases[index]
            item.lane = lane
            if item.reason:
                item.note = REASON_NOTES[item.reason]
                item.unjudged = item.reason in IF_SLOWER and item.worsening >= series.min_effect
        return items

    def _neighbours(self, environment: Environment, columns: Ints) -> Neighbours:
        sides, head = self._sides, next(run for run in self._sides.head if run.environment == environment)
        window = self._window.rows(slice(len(self._runs) - len(sides.beside), None)).columns(columns)
        alike = [run.lane == head.lane and run.environment.revisions == environment.revisions for run in sides.beside]
        usable, each = window.usable & np.array(alike)[:, None], np.arange(len(columns))
        before, after = (
            usable & side[:, None] for side in (window.commits < head.commit, window.commits > head.commit)
        )
        rows = (len(usable) - 1 - before[::-1].argmax(0), after.argmax(0))
        return Neighbours(
            *(np.where(s.any(0), window.values[r, each], np.nan) for s, r in zip((before, after), rows, strict=True))
        )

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
        commits = np.where(usable[:, columns], self._past.commits[:, None], -1)
        nearest, nothing = commits.max(0, initial=-1), np.full(len(columns), np.nan)
        values = np.where((commits == nearest) & (commits >= 0), self._past.values[:, columns], np.nan)
        items = self._new_items(columns, [median(np.column_stack([values.T, nothing])), *[nothing] * 6], nearest)
        for item in items:
            item.reason, item.note = reason, REASON_NOTES[reason]
        return items

    def _standing(self, runs: Sequence[Run], measured: Flags) -> dict[int, Outcome]:
        ids = {run.id for run in runs}
        own = [outcome for outcome in self._sides.outcomes if outcome.run in ids]
        if not own:
            return {}
        passed = undone_crashes(own, {run: sources for run, sources in self._sides.sources.items() if run in ids})
        return standing_outcomes(own, {*compress(self._columns.cell_ids, measured.tolist()), *passed})

    def _clean_runs(self, crash: Outcome) -> set[int]:
        crashed = {one.run for one in self._sides.outcomes if one.key == crash.key}
        return set(clean_runs(self._sides.sources, crash.cell.benchmark, crashed))

    @cached_property
    def _columns_of_cell(self) -> dict[int, list[int]]:
        columns = defaultdict(list)
        for column, cell_id in enumerate(self._columns.cell_ids):
            columns[cell_id].append(column)
        return dict(columns)

    def _stopped(self, environment: Environment, outcomes: Mapping[int, Outcome]) -> Iterable[Item]:
        """The cells that failed or were skipped: an item for each series with a baseline, or else one for the cell."""
        if not outcomes:
            return
        usable = self._history_for(environment)[0] & self._earlier
        worked = np.where(usable, self._past.commits[:, None], -1).max(0, initial=-1)
        columns = np.array([c for key in outcomes for c in self._columns_of_cell.get(key, ()) if worked[c] >= 0], int)
        of_cell: dict[int, list[Item]] = defaultdict(list)
        for column, item in zip(columns.tolist(), self._without_value(columns, usable, "skipped"), strict=True):
            of_cell[self._columns.cell_ids[column]].append(item)
        at_base = self._next_failures(environment, outcomes, worked) | self._last_outcomes(
            environment, outcomes, worked
        )
        for key, outcome in outcomes.items():
            cell, old = outcome.cell, at_base.get(key)
            gates = self._gates(cell.benchmark, cell.provider)
            bare = Item("missing", self._sides.gpu, cell.benchmark, cell.params, cell.provider, gates)
            never_ran = outcome.status == "skipped" and (old is None or old.status == "skipped")
            for item in of_cell[key] or ([] if never_ran else [bare]):
                item.status, item.note = outcome.status, outcome.note
                item.lane = self._names.get(self._own_lane[environment])
                if outcome.status == "skipped":
                    item.reason = "skipped at the base" if old and old.status == "skipped" else "skipped"
                else:
                    item.verdict, item.reason = "failed", "tainted" if outcome.tainted else None
                    item.already_failed = old is not None and self._excuses(old, outcome)
                    item.unjudged = outcome.tainted and not item.already_failed
                yield item

    def _last_outcomes(self, environment: Environment, new: Mapping[int, Outcome], worked: Ints) -> dict[int, Outcome]:
        """Of the cells that had no number at the last commit that tried them. `worked` is each series' last commit."""
        sides, lane = self._sides, self._lanes[environment][0]
        earlier = (run for run in sides.past if run.commit <= sides.base)
        commit_of = {run.id: run.commit for run in earlier if run.lane == lane or run.environment == environment}
        olds: dict[int, list[Outcome]] = defaultdict(list)
        for outcome in (one for one in sides.outcomes if one.run in commit_of and one.key in new):
            olds[outcome.key].append(outcome)
        found: dict[int, Outcome] = {}
        for key, own in olds.items():
            clean = self._clean_runs(own[0]) if is_crash(own[0].cell, own[0].status) else ()
            ran = [
                *(int(worked[c]) for c in self._columns_of_cell.get(key, ())),
                *(commit_of.get(r, -1) for r in clean),
            ]
            last = max([*ran, *(commit_of[one.run] for one in own)])
            found |= standing_outcomes((one for one in own if commit_of[one.run] == last), [key] * (last in ran))
        return found

    def _next_failures(self, environment: Environment, new: Mapping[int, Outcome], worked: Ints) -> dict[int, Outcome]:
        """Of the cells that the base did not try, and that have not worked on its branch since."""
        sides, lane = self._sides, self._lanes[environment][0]
        later = {run.id for run in sides.past if run.commit > sides.base and run.lane == lane}
        later -= {run.id for run in sides.head}
        commit_of = {run.id: run.commit for run in sides.past}
        first = np.where(self._past.usable & ~self._earlier, self._past.commits[:, None], np.inf).min(0, initial=np.inf)
        found = (
            one
            for one in sides.outcomes
            if one.run in later and one.key in new and one.status in FAILED_STATUSES
            if all(
                worked[c] < sides.base and commit_of[one.run] < first[c] for c in self._columns_of_cell.get(one.key, ())
            )
        )
        return standing_outcomes((one for one in found if one.key in self._columns_of_cell), ())

    def _excuses(self, old: Outcome, new: Outcome) -> bool:
        """A timeout at the base does not excuse wrong results, nor a script's old crash a new one that costs cells."""
        if new.status == "incorrect":
            return old.status == "incorrect"
        is_other = is_crash(new.cell, new.status) and self._lost_series and not is_same_error(new.message, old.message)
        return old.status in FAILED_STATUSES and not is_other

    @cached_property
    def _lost_series(self) -> bool:
        measured, commits = np.isfinite(self._window.values), self._past.commits
        at_base = measured[: len(commits)][commits == commits[commits <= self._sides.base].max(initial=-1)].any(0)
        return bool((at_base & ~measured[len(commits) : len(commits) + len(self._sides.head)].any(0)).any())


def _numbers(found: Differences, head: Window, tainted: Flags, itself: Flags) -> list[Floats]:
    """In the order of Item's fields. A tainted value is shown, with its change."""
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
