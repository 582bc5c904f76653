"""The two sides of a comparison on one GPU model: their runs, the lane of each baseline, and their failed cells."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress

import numpy as np

from kernelgauge.compare.outcomes import Outcome, clean_runs, is_crash, is_same_error, standing_outcomes, undone_crashes
from kernelgauge.compare.significance import Neighbours
from kernelgauge.detection.arrays import Flags, Ints
from kernelgauge.detection.history import Columns, RunVector, lay_out, revisions_of
from kernelgauge.detection.lanes import NO_LANE, Environment, Run, distance, lane_names
from kernelgauge.document.schema import FAILED_STATUSES, Result

NEW_IDS = 2**30  # from here on, ids stand for series and cells that no server has


@dataclass(frozen=True)
class Sides:
    """The input of a comparison, from a database or from run documents."""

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
    # A run's results in some series, by series. A diagnosis reads their fingerprints and shares.
    results: Callable[[int, Collection[int]], Mapping[int, Result]] = lambda _run, _series: {}

    @cached_property
    def is_on_branch(self) -> bool:
        """On the base's own branch, a later value may be the head's or follow from it."""
        return bool(self.beside) or not {run.id for run in self.head}.isdisjoint(run.id for run in self.past)


def rank_lanes(environment: Environment, past: Sequence[Run], base: int) -> list[int]:
    """The lanes that measured the base or an ancestor, first the one whose environment is the most alike."""
    last = {run.lane: run for run in past if run.commit <= base and run.lane != NO_LANE}
    exact = {run.lane for run in past if run.environment.versions == environment.versions}
    return sorted(last, key=lambda n: (n not in exact, distance(last[n].environment, environment), -last[n].commit))


class Layout:
    """Both sides in one window, with the head's runs grouped by environment and each group given its lanes."""

    def __init__(self, sides: Sides) -> None:
        self.sides = sides
        self.runs = [*sides.past, *sides.head, *sides.beside]
        self.window = lay_out(sides.columns, self.runs, sides.vectors)
        self.past = self.window.rows(slice(len(sides.past)))
        self.earlier = (self.past.commits <= sides.base)[:, None]
        self.head_rows: dict[Environment, list[int]] = defaultdict(list)
        for row, run in enumerate(sides.head, len(sides.past)):
            self.head_rows[run.environment].append(row)
        self.lanes = {one: rank_lanes(one, sides.past, sides.base) or [0] for one in self.head_rows}
        # An environment that the base's branch does not know borrows a lane's history, but is not part of that lane.
        known = {run.environment for run in sides.past}
        self.own_lane = {one: lanes[0] if one in known else -n for n, (one, lanes) in enumerate(self.lanes.items(), 2)}
        self._names = lane_names(run._replace(lane=self.own_lane[run.environment]) for run in sides.head)

    def lane_name(self, environment: Environment) -> str | None:
        return self._names.get(self.own_lane[environment])

    def history_for(self, environment: Environment) -> tuple[Flags, Flags]:
        """[run, series]: the past's values in the nearest lane that has the series, and those of the head's timers."""
        past, usable = self.sides.past, self.past.usable
        if all(run.environment == environment for run in past):
            return usable, usable
        lanes, same = np.array([run.lane for run in past]), np.array([r.environment == environment for r in past])
        chosen, lacking = np.zeros_like(usable), np.ones(usable.shape[1], bool)
        for lane in self.lanes[environment]:
            chosen |= (own := usable & ((lanes == lane) | same)[:, None] & lacking)
            lacking &= ~(own & self.earlier).any(0)
        commits = self.past.commits[:, None]
        nearest = np.where(chosen & self.earlier, commits, -1).max(0)
        chosen &= ~((chosen & same[:, None] & (commits == nearest)).any(0) & (commits >= nearest) & ~same[:, None])
        revisions = revisions_of([*past, Run(0, 0, 0, environment=environment)], self.sides.columns.series)
        return chosen, chosen & (revisions[:-1] == revisions[-1])

    def neighbours(self, environment: Environment, columns: Ints) -> Neighbours:
        sides, head = self.sides, next(run for run in self.sides.head if run.environment == environment)
        window = self.window.rows(slice(len(self.runs) - len(sides.beside), None)).columns(columns)
        alike = [run.lane == head.lane and run.environment.revisions == environment.revisions for run in sides.beside]
        usable, each = window.usable & np.array(alike)[:, None], np.arange(len(columns))
        before, after = (
            usable & side[:, None] for side in (window.commits < head.commit, window.commits > head.commit)
        )
        rows = (len(usable) - 1 - before[::-1].argmax(0), after.argmax(0))
        return Neighbours(
            *(np.where(s.any(0), window.values[r, each], np.nan) for s, r in zip((before, after), rows, strict=True))
        )

    @cached_property
    def columns_of_cell(self) -> dict[int, list[int]]:
        """Of the cells that have an outcome on either side."""
        columns, stopped = defaultdict(list), {outcome.key for outcome in self.sides.outcomes}
        for column, cell_id in enumerate(self.sides.columns.cell_ids):
            if cell_id in stopped:
                columns[cell_id].append(column)
        return dict(columns)


class Failures:
    """Which cells failed or were skipped at the head, and whether they did at the base too."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._sides, self._columns = layout, layout.sides, layout.sides.columns

    def at_head(self, runs: Sequence[Run], measured: Flags) -> dict[int, Outcome]:
        ids = {run.id for run in runs}
        own = [outcome for outcome in self._sides.outcomes if outcome.run in ids]
        if not own:
            return {}
        passed = undone_crashes(own, {run: sources for run, sources in self._sides.sources.items() if run in ids})
        return standing_outcomes(own, {*compress(self._columns.cell_ids, measured.tolist()), *passed})

    def at_base(self, environment: Environment, new: Mapping[int, Outcome], worked: Ints) -> dict[int, Outcome]:
        """The base's outcomes for the cells in `new`. `worked` is the last commit that measured each series."""
        return self._next_failures(environment, new, worked) | self._last_outcomes(environment, new, worked)

    def is_inherited(self, old: Outcome, new: Outcome) -> bool:
        """A timeout at the base does not excuse wrong results, nor a script's old crash a new one that costs cells."""
        if new.status == "incorrect":
            return old.status == "incorrect"
        is_other = is_crash(new.cell, new.status) and self._lost_series and not is_same_error(new.message, old.message)
        return old.status in FAILED_STATUSES and not is_other

    def is_down_to_checks(self, environment: Environment, new: Outcome, old: Outcome | None) -> bool:
        """Whether a wrong result may have been so all along: the base's branch has passed only laxer checks of it."""
        if new.status != "incorrect":
            return False
        sides, columns = self._sides, self._layout.columns_of_cell.get(new.key, [])
        passed = list(compress(sides.past, np.asarray(np.isfinite(self._layout.past.values[:, columns]).any(1))))
        laxer = {run.id for run in sides.past if run.environment.is_laxer_than(environment)}
        if (old and old.run in laxer) or not any(run.commit <= sides.base for run in passed):
            return False
        # A pass after the head, or after the branch's own wrong result, is a fix.
        until = max(sides.base, sides.head[0].commit) if sides.is_on_branch else np.inf
        until = sides.base if old and old.status == "incorrect" else until
        return all(run.id in laxer for run in passed if run.commit <= until)

    def _clean_runs(self, crash: Outcome) -> set[int]:
        crashed = {one.run for one in self._sides.outcomes if one.key == crash.key}
        return set(clean_runs(self._sides.sources, crash.cell.benchmark, crashed))

    def _last_outcomes(self, environment: Environment, new: Mapping[int, Outcome], worked: Ints) -> dict[int, Outcome]:
        """The outcomes of the cells that had no number at the last commit that tried them."""
        sides, lane = self._sides, self._layout.lanes[environment][0]
        earlier = (run for run in sides.past if run.commit <= sides.base)
        commit_of = {run.id: run.commit for run in earlier if run.lane == lane or run.environment == environment}
        olds: dict[int, list[Outcome]] = defaultdict(list)
        for outcome in (one for one in sides.outcomes if one.run in commit_of and one.key in new):
            olds[outcome.key].append(outcome)
        found: dict[int, Outcome] = {}
        for key, own in olds.items():
            clean = self._clean_runs(own[0]) if is_crash(own[0].cell, own[0].status) else ()
            ran = [
                *(int(worked[c]) for c in self._layout.columns_of_cell.get(key, ())),
                *(commit_of.get(r, -1) for r in clean),
            ]
            last = max([*ran, *(commit_of[one.run] for one in own)])
            found |= standing_outcomes((one for one in own if commit_of[one.run] == last), [key] * (last in ran))
        return found

    def _next_failures(self, environment: Environment, new: Mapping[int, Outcome], worked: Ints) -> dict[int, Outcome]:
        """The later failures of the cells that the base did not try, and that have not worked on its branch since."""
        sides, lane = self._sides, self._layout.lanes[environment][0]
        later = {run.id for run in sides.past if run.commit > sides.base and run.lane == lane}
        later -= {run.id for run in sides.head}
        commit_of = {run.id: run.commit for run in sides.past}
        # A revised method may check more, so what worked under an earlier one is yet to be tried.
        current = np.array([not environment.is_revision_of(run.environment) for run in sides.past], bool)
        usable, commits = self._layout.past.usable & current[:, None], self._layout.past.commits[:, None]
        first = np.where(usable & ~self._layout.earlier, commits, np.inf).min(0, initial=np.inf)
        worked = np.where((usable & self._layout.earlier).any(0), worked, -1)
        found = (
            one
            for one in sides.outcomes
            if one.run in later and one.key in new and one.status in FAILED_STATUSES
            if all(
                worked[c] < sides.base and commit_of[one.run] < first[c]
                for c in self._layout.columns_of_cell.get(one.key, ())
            )
        )
        return standing_outcomes((one for one in found if one.key in self._layout.columns_of_cell), ())

    @cached_property
    def _lost_series(self) -> bool:
        measured, commits = np.isfinite(self._layout.window.values), self._layout.past.commits
        at_base = measured[: len(commits)][commits == commits[commits <= self._sides.base].max(initial=-1)].any(0)
        return bool((at_base & ~measured[len(commits) : len(commits) + len(self._sides.head)].any(0)).any())
