"""One side of a comparison: a level for each series, from some runs or from a history."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kernelgauge.detection.baseline import Baseline
from kernelgauge.detection.cards import without_offsets
from kernelgauge.detection.evidence import trusted_level
from kernelgauge.detection.neighbours import latest_column
from kernelgauge.detection.robust import INLIER_SIGMAS, between, median, pick
from kernelgauge.detection.scale import Scale
from kernelgauge.detection.steps import find_steps
from kernelgauge.detection.strays import DOUBTFUL_RATE, find_strays, settled
from kernelgauge.detection.tracks import series_tracks
from kernelgauge.detection.window import Floats, Ints, Window

RECENT_RUNS = 8  # give a base's level: more would add little precision, and risk a change too faint to have been found


@dataclass(frozen=True)
class Side:
    level: Floats  # [series], in the series' unit, from the average card; NaN if not measured
    runs: Ints  # [series]: how many it rests on
    commits: Ints  # [series]: the newest that measured it, or -1
    cards: frozenset[int]
    values: Floats  # [series, run]: those that were handed in
    spread: Floats  # [series]


def side_of_runs(window: Window, baseline: Baseline | None) -> Side:
    count = len(window.series)
    usable = window.usable.T
    values = _padded(np.where(usable, window.values.T, np.nan).astype(float))
    cards = np.zeros(len(window.commits), int) if window.cards is None else window.cards
    if baseline and len(baseline.offsets) > 1:
        scale = Scale.fit(window.series, values)
        labels = np.broadcast_to(np.append(cards, 0), values.shape)
        offsets = -without_offsets(np.zeros(values.shape), labels, baseline.offsets)
        values = values * np.exp(-offsets * (scale.sign * scale.positive)[:, None])
    spread = (
        np.full(count, np.nan) if window.spread is None else median(_padded(np.where(usable, window.spread.T, np.nan)))
    )
    commits = np.where(usable, window.commits, -1).max(1, initial=-1)
    return Side(median(values), usable.sum(1), commits, frozenset(cards.tolist()), values, spread)


def side_of_history(baseline: Baseline, commit: int) -> Side:
    """The level of the last few runs up to `commit`, since the series' last step.

    If the commit's own runs disagree with that they stand alone, unless they are known to be strays.
    """
    grid, values, sigma = baseline.grid, baseline.values, baseline.noise.sigma
    measured = np.isfinite(values) & (grid.commits <= commit)
    last = latest_column(measured)[:, -1].astype(int)
    steps = find_steps(series_tracks(baseline), baseline.may_start)
    start = np.zeros_like(last)
    np.maximum.at(start, steps.track, np.where(steps.column <= last[steps.track], steps.column, 0))
    is_recent = np.cumsum(measured[:, ::-1], axis=1)[:, ::-1] <= RECENT_RUNS
    doubtful = baseline.doubt >= DOUBTFUL_RATE
    usual, usual_runs = trusted_level(np.where(is_recent, between(values, start, last + 1), np.nan), doubtful, sigma)

    own_start = np.searchsorted(grid.commits, grid.commits[last])
    own, own_runs = trusted_level(between(values, own_start, last + 1), doubtful, sigma)
    stray = pick(settled(find_strays(values, sigma, grid.min_effect)[1], values) | doubtful, last) & (own_runs == 1)
    agree = np.abs(own - usual) <= INLIER_SIGMAS * sigma
    pooled = (agree | stray) & (usual_runs >= 2) & baseline.noise.from_runs
    return Side(
        grid.scale.restore(np.arange(len(values)), np.where(pooled, usual, own)),
        np.where(pooled, usual_runs, own_runs),
        np.where(last >= 0, grid.commits[last], -1),
        frozenset(baseline.offsets) or frozenset(baseline.cards.tolist()),
        _padded(np.empty((len(values), 0))),
        baseline.usual_spread,
    )


def _padded(values: Floats) -> Floats:
    """With one more column, of NaN, so that a side without runs needs no special case."""
    return np.column_stack([values, np.full(len(values), np.nan)])
