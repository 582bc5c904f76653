"""Finds creep: a series that has left its last confirmed level without any step to blame.

That level is kept between windows, so it can be of any age. It is the median of a series' first observations, or of
those after its last confirmed change.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kernelgauge.detection.arrays import Flags, Floats, Ints, median, packed
from kernelgauge.detection.baseline import Baseline
from kernelgauge.detection.detector import Change
from kernelgauge.detection.history import History, revisions_of
from kernelgauge.detection.thresholds import T
from kernelgauge.detection.window import to_digits

# `run` is the first at the level, which is on that run's card. Without `changed`, nothing earlier was known.
LEVEL = np.dtype([("series", "<i4"), ("run", "<i4"), ("value", "<f8"), ("changed", "?")])
Levels = np.ndarray[tuple[int, ...], np.dtype[np.void]]


class Creep(NamedTuple):
    """Runs are ids, as the first may lie before the window."""

    column: int
    before: float
    after: float
    base_run: int
    run: int  # at which it had come half the way, and passed the minimum effect


def find_creep(
    history: History, baseline: Baseline, changes: Sequence[Change], levels: Levels
) -> tuple[list[Creep], Levels]:
    """The series that have crept, and the levels to keep. One that has crept gets its present level."""
    own, others = _by_column(history, levels)
    run_ids = np.array([run.id for run in history.runs])
    timeline, everyone, ranks = history.timeline, np.arange(len(own)), history.ranks.T
    known, slot = np.unique(own["run"], return_inverse=True)
    start = np.array([history.row(run) if run else 0 for run in known.tolist()])[slot]
    first = (ranks == 0).sum(1)
    afresh = (own["run"] == 0) | (~own["changed"] & (start > first))
    start = np.where(afresh, first, start)
    values = baseline.as_if_on(everyone, np.zeros_like(everyone))
    moved = _last_change(history, baseline, values, changes)
    own["changed"] |= moved >= start
    afresh |= moved >= start
    start = np.minimum(np.maximum(start, moved), len(run_ids) - 1)

    # While its first observations are in sight and still few, a level gains from each.
    since = np.arange(len(run_ids)) >= start[:, None]
    count = (since & np.isfinite(values)).sum(1)
    renewed = np.flatnonzero(afresh | ((run_ids[start] == own["run"]) & (count <= 2 * T.level_runs) & (count > 0)))
    early = since[renewed] & (ranks[renewed] <= (ranks[:, -1] - count)[renewed, None] + T.level_runs)
    cards = baseline.cards[start[renewed]]
    own["run"][renewed] = run_ids[start[renewed]]
    own["value"][renewed] = median(np.where(early, values[renewed], np.nan)) * baseline.card_factors(renewed, cards)

    known, slot = np.unique(own["run"], return_inverse=True)
    cards = np.array([history.cards.get(timeline.run(run).card, -1) for run in known.tolist()])[slot]
    values = values * baseline.card_factors(everyone, cards)[:, None]
    is_recent = (ranks > ranks[:, -1:] - 2 * T.level_runs) & np.isfinite(values)
    same_card = (is_recent & (baseline.cards == cards[:, None])).any(1) | ~baseline.cards.any()
    creep = []
    for column, now in _crept(baseline, values, own["value"], count, same_card):
        before, least = float(own["value"][column]), history.window.series[column].min_effect
        rows = np.flatnonzero(since[column] & np.isfinite(values[column]))
        passed = (values[column, rows] - before) * np.sign(now - before) >= max(
            least * abs(before), abs(now - before) / 2
        )
        split = min(int(np.argmin(np.cumsum(np.append(0, 2 * passed - 1)))), len(rows) - T.level_runs)
        at = rows[max(split, int(run_ids[rows[0]] == own["run"][column]))]
        low, high = to_digits(np.array([before, now])).tolist()
        creep.append(Creep(column, low, high, int(own["run"][column]), int(run_ids[at])))
        at = rows[-T.level_runs]
        ratio = baseline.card_factors(np.array(column), np.array([baseline.cards[at], cards[column]]))
        own[column] = own["series"][column], run_ids[at], now * ratio[0] / ratio[1], True
    return creep, np.concatenate([others, own])


def _by_column(history: History, levels: Levels) -> tuple[Levels, Levels]:
    """Each column's level, with the run 0 where it has none, and the levels of series that are not in the window."""
    timeline, series = history.timeline, history.window.series
    levels = levels[np.isin(levels["run"], list(timeline.order))]
    own = np.zeros(len(series), LEVEL)
    own["series"] = history.columns.ids
    known, slot = np.unique(levels["run"], return_inverse=True)
    groups: dict[tuple[int, object], list[int]] = defaultdict(list)
    for index, run in enumerate(map(timeline.run, known.tolist())):
        groups[run.lane, run.environment.revisions].append(index)
    lanes, revisions = np.array([(one.lane, one.revision) for one in series]).T
    used = np.zeros(len(levels), bool)
    for (lane, _), members in groups.items():
        run, held = timeline.run(known[members[0]]), np.flatnonzero(np.isin(slot, members))
        columns = np.flatnonzero((lanes == lane) & (revisions == revisions_of([run], series)[0]))
        _, source, target = np.intersect1d(levels["series"][held], own["series"][columns], return_indices=True)
        own[columns[target]] = levels[held[source]]
        used[held[np.isin(levels["series"][held], own["series"][columns])]] = True
    return own, levels[~used]


def _last_change(history: History, baseline: Baseline, values: Floats, changes: Iterable[Change]) -> Ints:
    """[column]: the row of its last confirmed change, or -1. A cell may take part too faintly to be listed."""
    moved, benchmarks = np.full(len(values), -1), baseline.grid.benchmarks
    for change in (change for change in changes if change.confirmed):
        columns = np.flatnonzero(benchmarks == benchmarks[change.cells[0].series])
        row, ranks = min(cell.run for cell in change.cells), history.ranks.T[columns]
        if change.base_commit < change.commit:
            row = int(np.searchsorted(history.window.commits, change.commit))
        rank = ranks - ranks[:, [row - 1]]
        before, after = (
            median(np.where((rank > low) & (rank <= low + T.level_runs), values[columns], np.nan))
            for low in (-T.level_runs, 0)
        )
        jumped = np.abs(after - before) >= np.abs(before) * baseline.grid.min_effect[columns] / 2
        moved[columns[jumped]] = np.maximum(moved[columns], (rank <= 0).sum(1))[jumped]
        for cell in change.cells:
            moved[cell.series] = max(moved[cell.series], cell.run)
    return moved


def _crept(
    baseline: Baseline, values: Floats, levels: Floats, count: Ints, same_card: Flags
) -> Iterable[tuple[int, float]]:
    """The columns whose last two stretches are both off their level, each with the last stretch's median."""
    if values.shape[1] < 2 * T.level_runs:
        return ()
    values = packed(values)
    earlier, now = median(values[:, -2 * T.level_runs : -T.level_runs]), median(values[:, -T.level_runs :])
    distance = np.minimum(*((level - levels) * np.sign(now - levels) for level in (earlier, now)))
    least = np.abs(levels) * (np.expm1(baseline.grid.min_effect) + T.card_limit * ~same_card)
    off = np.flatnonzero((count >= 2 * T.level_runs) & (distance > least))
    # Outliers and second modes count as noise here. What came at once is a step's to explain, while it is in sight.
    since = np.where(np.arange(-values.shape[1], 0) >= -count[off, None], values[off], np.nan)
    scatter = np.sqrt(np.nanmean(np.square(np.diff(values[off], axis=1)), axis=1) / 2)
    smoothed = np.median(sliding_window_view(since, 3, axis=1), axis=2)
    sudden = np.fmax.reduce((smoothed[:, 3:] - smoothed[:, :-3]) * np.sign(now - levels)[off, None], axis=1)
    off = off[(distance[off] > T.creep_sigmas * scatter) & (sudden < T.sudden_share * distance[off])]
    # Once one series has gone far enough, those of its benchmark that are on their way belong with it.
    sides = 2 * baseline.grid.benchmarks[off] + (now[off] > levels[off])
    far = distance[off] >= least[off] + (T.creep_effects - 1) * np.abs(levels * baseline.grid.min_effect)[off]
    crept = off[np.isin(sides, sides[far])]
    return zip(crept.tolist(), now[crept].tolist(), strict=True)
