"""Finds drifts: a track that keeps moving one way in steps too small or too gradual to blame a commit.

Segmentation renders a drift as a staircase. Each staircase of soft steps is set against the best ramp.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from kernelgauge.detection.events import JOIN_LOG_ODDS, Event
from kernelgauge.detection.evidence import Steps
from kernelgauge.detection.grid import Grid
from kernelgauge.detection.robust import INLIER_SIGMAS, pick
from kernelgauge.detection.steps import fitted_levels
from kernelgauge.detection.tracks import Tracks
from kernelgauge.detection.window import Flags, Floats, Ints

SHARP_LOG_ODDS = 15.0  # for a step over a straight line: beyond doubt a step, even amid a drift
MANY_STEPS = 4  # so many, each unconvincing or too small to report, are a drift of any shape
DRIFT_EFFECTS = 1.5  # minimum effects that a drift must add up to,
DRIFT_SIGMAS = 3.0  # and noise levels
DRIFT_LOG_ODDS = 15.0  # of a ramp against no change: far more than a step needs, as a drift is never merely suspected
DRIFT_RUNS = 8  # that it takes at least: anything quicker is a step
LEVEL_RUNS = 4  # give the level at either end, even while the drift goes on
STEP_COST = 5.0  # the log-likelihood that a staircase gains, by chance, from choosing one more step
RAMP_MARGIN = 3.0  # by which a ramp must beat a single step
RAMP_ENDS = 32  # columns tried for each end of a ramp


@dataclass(frozen=True)
class _Drift:
    steps: list[int]
    log_odds: float
    start: int
    passed: int  # the column at which it reached the minimum effect
    end: int


def find_drifts(grid: Grid, tracks: Tracks, steps: Steps) -> tuple[list[Event], Flags]:
    """The drifts, one for those of a benchmark that overlap in time and direction, and the steps that they explain."""
    leaders = tracks.leader[steps.track]
    min_effect, benchmarks = grid.min_effect[leaders], grid.benchmarks[leaders]
    sharp = (steps.sharpness >= SHARP_LOG_ODDS) & (np.abs(steps.size) >= min_effect)
    anchors = np.zeros((grid.benchmarks.max() + 1, len(grid.commits)), bool)
    anchors[benchmarks[sharp], steps.column[sharp]] = True
    # A slice's mean dilutes a few cells' sharp step to a faint one, which is still that step and no part of a drift.
    soft = ~sharp & ~(anchors[benchmarks] & (steps.profile >= -JOIN_LOG_ODDS)).any(1)
    rising = steps.size > 0
    found: dict[tuple[int, bool], list[_Drift]] = defaultdict(list)
    for drift in _gradual(tracks, steps, _staircases(steps, soft, min_effect), min_effect):
        found[benchmarks[drift.steps[0]], rising[drift.steps[0]]].append(drift)

    events, explained = [], np.zeros(len(soft), bool)
    for (benchmark, direction), drifts in found.items():
        suspects = np.flatnonzero(soft & (benchmarks == benchmark) & (rising == direction))
        for group in _overlapping(drifts):
            lead = max(group, key=lambda drift: drift.log_odds)
            start, end = min(drift.start for drift in group), max(drift.end for drift in group)
            members = suspects[(steps.column[suspects] >= start) & (steps.column[suspects] <= end + LEVEL_RUNS)]
            members = np.union1d(members, [step for drift in group for step in drift.steps])
            explained[members] = True
            events.append(Event(members.tolist(), lead.passed, lead.start, lead.end, certainty=0, drift=True))
    return events, explained


def _staircases(steps: Steps, soft: Flags, min_effect: Floats) -> list[list[int]]:
    """Runs of a track's soft steps in one direction that add up to enough."""
    keys = list(zip(steps.track.tolist(), (steps.size > 0).tolist(), strict=True))
    sizes = np.abs(steps.size).tolist()
    enough = np.maximum(DRIFT_EFFECTS * min_effect, DRIFT_SIGMAS * steps.sigma).tolist()
    linked = (list(stairs) for _, stairs in groupby(np.flatnonzero(soft).tolist(), keys.__getitem__))
    return [stairs for stairs in linked if sum(sizes[step] for step in stairs) >= enough[stairs[0]]]


def _gradual(tracks: Tracks, steps: Steps, staircases: list[list[int]], min_effect: Floats) -> list[_Drift]:
    if not staircases:
        return []
    track = steps.track[[stairs[0] for stairs in staircases]]
    sigma = tracks.sigma[track, None]
    residual = (tracks.values - fitted_levels(tracks, steps))[track] / sigma
    used = np.abs(residual) <= INLIER_SIGMAS
    jumps = np.zeros_like(residual)
    for row, stairs in zip(jumps, staircases, strict=True):
        row[steps.column[stairs]] = steps.size[stairs]
    flat_squares, ramp_squares, starts, ends, heights = _fit_ramps(
        np.where(used, residual + np.cumsum(jumps, 1) / sigma, 0), used
    )
    advantage = (np.square(np.where(used, residual, 0)).sum(1) - ramp_squares) / 2
    dof = tracks.dof[track]
    # A track that scatters around its ramp by more than neighbouring runs differ wanders, which can pass for a ramp.
    # The divisor is the long-run variance of a first-order autoregression with that scatter.
    scatter = np.maximum(ramp_squares / np.maximum(used.sum(1), 1), 1)
    explained = (flat_squares - ramp_squares) / (scatter * (2 * scatter - 1))
    log_odds = (dof + 1) / 2 * np.log1p(explained / dof) + tracks.log_prior[track]

    drifts = []
    for row in np.flatnonzero(log_odds >= DRIFT_LOG_ODDS):
        stairs = staircases[row]
        effect = min_effect[stairs[0]]
        curved = len(stairs) >= MANY_STEPS and (
            np.abs(steps.size[stairs]).max() < effect or steps.sharpness[stairs].sum() < 0
        )
        columns = np.flatnonzero(used[row])
        during = columns[(columns > starts[row]) & (columns <= ends[row])]
        if len(during) >= DRIFT_RUNS and (curved or advantage[row] >= RAMP_MARGIN - STEP_COST * (len(stairs) - 1)):
            start, end = max(during[0], columns[LEVEL_RUNS - 1]), min(during[-1], columns[-LEVEL_RUNS])
            passed = during[min(int(len(during) * effect / abs(heights[row] * sigma[row, 0])), len(during) - 1)]
            drifts.append(_Drift(stairs, log_odds[row], int(start), int(np.clip(passed, start, end)), int(end)))
    return drifts


def _fit_ramps(values: Floats, used: Flags) -> tuple[Floats, Floats, Ints, Ints, Floats]:
    """For each row, the least squares of one level and of a ramp between two, and that ramp's ends and height."""
    time = np.arange(values.shape[1])
    knots = np.unique(np.linspace(0, time[-1], RAMP_ENDS).round().astype(int))
    starts, ends = knots[np.array(np.triu_indices(len(knots), 1))]
    ramps = np.clip((time[:, None] - starts) / (ends - starts), 0, 1).astype(np.float32)
    weights = used.astype(np.float32)
    count = np.maximum(weights.sum(1, keepdims=True), 1)
    centred = (values - values.sum(1, keepdims=True) / count) * weights
    covariance = centred @ ramps
    variance = np.maximum(weights @ np.square(ramps) - np.square(weights @ ramps) / count, 1e-3)
    explained = np.square(covariance) / variance
    best = explained.argmax(1)
    height = pick(covariance, best) / pick(variance, best)
    squares = np.square(centred).sum(1)
    return squares, squares - pick(explained, best), starts[best], ends[best], height


def _overlapping(drifts: list[_Drift]) -> list[list[_Drift]]:
    groups: list[list[_Drift]] = []
    reach = -1
    for drift in sorted(drifts, key=lambda drift: drift.start):
        if drift.start > reach:
            groups.append([])
        groups[-1].append(drift)
        reach = max(reach, drift.end)
    return groups
