"""Finds each series' level at two releases on one GPU model, and the geometric means of their ratios."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from kernelgauge.compare.descriptions import environment_differences
from kernelgauge.compare.sides import rank_lanes
from kernelgauge.detection.alerts import ESTABLISHED, AlertCell
from kernelgauge.detection.arrays import Flags, Floats, Ints, latest_column, median, pick
from kernelgauge.detection.history import Columns, lay_out, revisions_of
from kernelgauge.detection.lanes import NO_LANE, Run, Timeline, lane_names
from kernelgauge.detection.thresholds import T
from kernelgauge.document.units import BYTES
from kernelgauge.reports.levels import LEVEL_RUNS, Calendar, error_of_mean, log_costs, values_near
from kernelgauge.reports.release import MEMORY, SPEED, Mean
from kernelgauge.text import counted
from kernelgauge_service.catalog.gpus import Gpu
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.catalog.settings import ProjectSettings
from kernelgauge_service.runs.loading import VectorReader, first_rounds, load_timeline
from kernelgauge_service.runs.series import load_gpu_columns
from kernelgauge_service.runs.trends import card_offsets, is_speed
from kernelgauge_service.verdicts.reports.changes import Ancestry, Step

_LARGEST_LOG = 700  # beyond it, exp overflows
_NOISE_ERRORS = 2.5  # more than the usual two, as the error itself rests on few runs


class _Side(NamedTuple):
    """The runs of one lane around a release."""

    runs: list[Run]
    split: int  # how many of them are at the release or before it
    costs: Floats  # [series, run]
    alive: Flags  # the release has the series
    last: Ints  # the id of each series' last run up to the release
    revisions: Ints  # of its timer there
    starts: Ints  # the runs between the series' nearest changes
    stops: Ints


class Levels:
    """The means, and what was left out of them. Providers that are only for comparison take no part."""

    def __init__(
        self, connection: Connection, project: Project, gpu: Gpu, base: Ancestry, head: Ancestry, steps: Sequence[Step]
    ) -> None:
        self.means: list[Mean] = []
        self.notes: list[str] = []
        self.at_base: set[str] = set()  # benchmarks
        self.at_head: set[str] = set()
        self._gpu, self._steps, self._reader = gpu, steps, VectorReader(connection)
        self._shifts: dict[int, list[float]] = {}  # by series, for each lane
        settings, columns = ProjectSettings.of(project), load_gpu_columns(connection, project, gpu.id)
        self._columns = columns.pick(
            [
                at
                for at, one in enumerate(columns.series)
                if not settings.is_comparison_only(one.benchmark, one.provider)
            ]
        )
        self._quantities = _quantities(self._columns)
        old, new = (load_timeline(connection, project, one.lineage.history(gpu.id)) for one in (base, head))
        self._compare(base, old, head, new)
        # A GPU model that stopped long before the range, as long as that lasts, is not worth a note in every report.
        recent = range(2 * base.lineage.position - head.lineage.position, head.lineage.position + 1)
        if not self.means and any(run.commit in recent for run in new.runs):
            self.notes = ["it has no mean, as too few runs measured the same series at both releases"]

    def is_level(self, cell: AlertCell) -> bool:
        """Whether the two releases differ in the cell by less than half of its change."""
        shifts = self._shifts.get(cell.series_id or 0)
        return bool(shifts) and max(map(abs, shifts or ())) < math.log1p(cell.slowdown) / 2

    def _compare(self, base: Ancestry, old: Timeline, head: Ancestry, new: Timeline) -> None:
        reached = [run for run in new.runs if run.commit <= head.lineage.position]
        own = [run for run in reached if not base.contains(head.lineage.line[run.commit].id)]
        start = base.lineage.position
        if not own:
            return
        if reached[-1] == new.runs[-1] and (back := head.lineage.position - reached[-1].commit):
            self.notes.append(f"the last {counted(back, 'commit')} of {head.name} have not been measured")
        if begins_late := not any(run.commit <= start for run in old.runs):
            base, old, start = head, new, own[0].commit
            self.notes.append("its history begins within the range, so its means start at its first measured commit")
        lanes = sorted({run.lane for run in reached} - {NO_LANE})
        sides = {lane: self._side(head, new, lane, head.lineage.position) for lane in lanes}
        sides = {lane: side for lane, side in sides.items() if side.alive.any()}
        names = lane_names(run for run in reached if run.lane in sides)
        matches = _match_lanes([side.runs[side.split - 1] for side in sides.values()], new, old, start)
        for lane in sorted({run.lane for run in old.runs if run.commit <= start} - {NO_LANE}):
            before = self._side(base, old, lane, start)
            self.at_base |= self._benchmarks(before.alive)
            if (match := matches.get(lane)) is not None:
                self._add_lane(before, sides[match], names.get(match))
        for side in sides.values():
            self.at_head |= self._benchmarks(side.alive)
        if begins_late:  # it cannot tell what the base had, only what came after its own first commit
            self.at_base, self.at_head = set(), self.at_head - self.at_base

    def _benchmarks(self, chosen: Flags) -> set[str]:
        return {self._columns.series[at].benchmark for at in np.flatnonzero(chosen).tolist()}

    def _side(self, release: Ancestry, timeline: Timeline, lane: int, position: int) -> _Side:
        own, ids = [run for run in timeline.runs if run.lane == lane], self._columns.ids
        earlier = [run for run in reversed(own) if run.commit <= position]
        for nearest_first in (earlier, own[len(earlier) :]):
            self._reader.read(first_rounds(nearest_first, T.edge))
            self._reader.search(nearest_first, ids, LEVEL_RUNS, LEVEL_RUNS)
        runs = [run for run in own if run.id in self._reader.vectors]
        split, window = sum(run.commit <= position for run in runs), lay_out(self._columns, runs, self._reader.vectors)
        measured, calendar = np.isfinite(window.values).T, Calendar([r for r in timeline.runs if r.commit <= position])
        alive = calendar.still_measured(measured[:, :split], runs[:split])
        alive |= measured[:, :split].any(1) & measured[:, split:].any(1)
        last = latest_column(measured[:, :split])[:, -1]
        # Later runs tell whether a series that the release's own runs lack was only pausing.
        is_skipped = np.array([run.commit < runs[split - 1].commit for run in runs])[last]
        alive &= ~is_skipped | measured[:, split:].any(1) | Calendar(timeline.runs).still_measured(measured, runs)
        revisions = np.asarray(revisions_of(runs, self._columns.series)).T
        current = pick(revisions, last)
        costs = np.where(revisions == current[:, None], log_costs(window), np.nan)
        starts, stops = np.zeros(len(ids), int), np.full(len(ids), len(runs))
        for series_id, row, is_past in self._cuts(release, timeline, runs, position):
            if (at := int(ids.searchsorted(series_id))) < len(ids) and ids[at] == series_id:
                starts[at], stops[at] = (
                    (max(starts[at], row), stops[at]) if is_past else (starts[at], min(stops[at], row))
                )
        return _Side(runs, split, costs, alive, np.array([run.id for run in runs])[last], current, starts, stops)

    def _cuts(
        self, release: Ancestry, timeline: Timeline, runs: Sequence[Run], position: int
    ) -> Iterator[tuple[int, int, bool]]:
        """Where series change among `runs`: the series, the first run after, and whether the release has that."""
        orders, commits = [timeline.order[run.id] for run in runs], [run.commit for run in runs]
        for step in self._steps:
            alert, cells, _ = step
            if (began := release.positions.get(alert.commit_id)) is None or alert.triage == "noise":
                continue
            # A suspicion may keep later runs out of a level, but must not make a level of one odd run.
            for cell in cells if alert.status in ESTABLISHED or began > position else ():
                known = cell.run_id in timeline.order
                if cell.series_id and (not known or timeline.run(cell.run_id).lane == runs[0].lane):
                    row = bisect_left(orders, timeline.order[cell.run_id]) if known else bisect_left(commits, began)
                    yield cell.series_id, row, began <= position
                    if (ended := release.positions.get(step.end(cell, release))) is not None:
                        yield cell.series_id, bisect_left(commits, ended), ended <= position

    def _add_lane(self, old: _Side, new: _Side, lane: str | None) -> None:
        speeds = self._quantities == SPEED
        rows = {run.id: (run.card, side.costs[speeds, at]) for side in (old, new) for at, run in enumerate(side.runs)}
        cards, costs = zip(*rows.values(), strict=True)
        offsets = dict(zip(rows, card_offsets(np.array(costs), cards).tolist(), strict=True))
        # Where it can, each release does without the other's runs, which would pull a short history's levels together.
        last_commit = new.runs[new.split - 1].commit
        of_head = {run.id for run in new.runs if run.commit >= last_commit}
        of_base = {run.id for run in old.runs[: old.split]}

        def near(side: _Side, others: set[int]) -> Floats:
            costs = side.costs - np.outer(speeds, [offsets[run.id] for run in side.runs])
            return values_near(
                costs, side.split, side.starts, side.stops, np.array([r.id not in others for r in side.runs])
            )

        values = near(old, of_head), near(new, of_base)
        before, after = map(median, values)
        shared = old.alive & new.alive
        reasons = {
            "were not measured in between": old.last == new.last,
            "are timed by another method": old.revisions != new.revisions,
            "are zero, tainted or measured too seldom to rule out an odd run": np.isnan(after - before),
        }
        under = f" under {lane}" if lane else ""
        for reason, chosen in reasons.items():
            if count := int((shared & chosen).sum()):
                self.notes.append(f"the means{under} leave out {count:,} series that {reason}")
            shared = shared & ~chosen
        shifts = after - before
        for series_id, shift in zip(self._columns.ids[shared].tolist(), shifts[shared].tolist(), strict=True):
            self._shifts.setdefault(series_id, []).append(shift)
        for quantity in sorted(set(self._quantities[shared].tolist()), key=lambda name: (name != SPEED, name)):
            own = shared & (self._quantities == quantity)
            mean, error = float(shifts[own].mean()), math.hypot(*(error_of_mean(side[own]) for side in values))
            self.means.append(
                Mean(
                    gpu=self._gpu.name,
                    lane=lane,
                    quantity=quantity,
                    ratio=math.exp(min(mean, _LARGEST_LOG)),
                    within_noise=abs(mean) <= _NOISE_ERRORS * error,
                    series_count=int(own.sum()),
                )
            )
        if shared.any():
            self.notes += (f"the means{under} include {what}" for what in _other_causes(old, new))


def _quantities(columns: Columns) -> np.ndarray:
    described = zip(columns.series, columns.units, strict=True)
    return np.array(
        [
            SPEED if is_speed(one.metric, unit) else MEMORY if unit == BYTES.unit else one.metric
            for one, unit in described
        ],
        object,
    )


def _match_lanes(newest: Sequence[Run], new: Timeline, old: Timeline, start: int) -> dict[int, int]:
    """For lanes of the base, the lane of the head that continues each: by the runs they share, or else by likeness."""
    matches: dict[int, int] = {}
    free = {run.lane for run in newest}
    for run in reversed([run for run in old.runs if run.commit <= start and run.id in new.order]):
        if run.lane not in (NO_LANE, *matches) and (lane := new.run(run.id).lane) in free:
            matches[run.lane] = lane
            free.remove(lane)
    for run in (run for run in newest if run.lane in free):
        if alike := [lane for lane in rank_lanes(run.environment, old.runs, start) if lane not in matches]:
            matches[alike[0]] = run.lane
    return matches


def _other_causes(old: _Side, new: _Side) -> Iterator[str]:
    before, after = (side.runs[: side.split][-LEVEL_RUNS:] for side in (old, new))
    if changes := environment_differences(before[-1].environment.by_name, after[-1].environment.by_name):
        yield f"a change of environment: {', '.join(change.text for change in changes)}"
    cards = [{run.card for run in side.runs if run.card} for side in (old, new)]
    if all(cards) and not cards[0] & cards[1]:
        yield "a change of cards"
