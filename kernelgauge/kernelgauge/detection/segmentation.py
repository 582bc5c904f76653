"""Proposes steps, by splitting each track into level stretches.

This is optimal partitioning (Jackson et al., 2005) under a bounded loss (Fearnhead and Rigaill, 2019): a value costs
half its squared distance from its stretch's running mean, but no more than calling it an outlier does, and a step costs
its prior. Only the few cheapest starts of the current stretch are kept, so the work is O(tracks × time).
"""

from __future__ import annotations

import numpy as np

from kernelgauge.detection.arrays import median, packed, select
from kernelgauge.detection.thresholds import T
from kernelgauge.detection.tracks import Tracks
from kernelgauge.detection.window import Flags, Floats, Ints

STARTS_KEPT = 4
CAUCHY_COST = 0.5  # of a value from a Cauchy distribution, over a normal's peak, beside the log of their widths
SCREEN_SHARE = 2 / 3  # of a step's gain shows in some stretch whose length is a power of two, at the least


def propose_steps(tracks: Tracks) -> tuple[Ints, Ints]:
    """The track and the first column of each step, in that order."""
    cost = np.log(tracks.change_width / tracks.sigma) + CAUCHY_COST - tracks.log_prior + tracks.crowding - T.lenience
    rebuilt_cost = np.maximum(cost - np.float32(np.log(T.rebuilt_odds)), 1)
    searched = np.flatnonzero(restless(tracks, np.where(tracks.rebuilt.any(1), rebuilt_cost, cost)))
    track, column = _partition(select(tracks, searched), cost[searched], rebuilt_cost[searched])
    return searched[track], column


def restless(tracks: Tracks, cost: Floats) -> Flags:
    """The tracks in which some stretch lies far enough from the median to pay for a step: few, in a large suite."""
    distance = (tracks.values - median(tracks.values)[:, None]) / tracks.sigma[:, None]
    np.clip(distance, -T.doubtful_sigmas, T.doubtful_sigmas, out=distance, where=tracks.doubt >= T.doubtful_rate)
    distance = np.nan_to_num(packed(distance), copy=False)
    sums, length, furthest = np.ascontiguousarray(distance.T), 1, np.zeros(len(cost))
    while len(sums):
        furthest = np.maximum(furthest, np.square(np.abs(sums).max(0)) / length)
        sums, length = sums[length:] + sums[:-length], 2 * length
    return np.asarray(furthest >= SCREEN_SHARE * cost)


def _partition(tracks: Tracks, step: Floats, rebuilt_step: Floats) -> tuple[Ints, Ints]:
    values = np.ascontiguousarray((tracks.values / tracks.sigma[:, None]).T)
    doubt, rebuilt = np.ascontiguousarray(tracks.doubt.T), np.ascontiguousarray(tracks.rebuilt.T)
    outlier = np.log(tracks.outlier_width / tracks.sigma) + CAUCHY_COST
    rates = tracks.worse_rate, tracks.better_rate

    length, count = values.shape
    measured = np.isfinite(values)
    everyone = np.arange(count)
    cost = np.full((STARTS_KEPT, count), np.inf, np.float32)
    cost[0] = 0
    mean = np.tile(values[measured.argmax(0), everyone], (STARTS_KEPT, 1))
    mean[np.isnan(mean)] = 0
    weight = np.zeros_like(cost)
    start = np.zeros(cost.shape, np.int16)
    start_before = np.zeros((length + 1, count), np.int16)  # of the last stretch, in the best split up to each column
    for time, value in enumerate(np.where(measured, values, 0)):
        residual = value - mean
        gain = 1 / (weight + 1)
        fit = 0.5 * (np.square(residual) * (1 - gain) + gain)
        above, below = (outlier - np.log(2 * np.maximum(rate, doubt[time])) for rate in rates)
        limit = below + (residual > 0) * (above - below)
        inlier = (fit < limit) & measured[time]
        cost += np.minimum(fit, limit) * measured[time]
        mean += residual * gain * inlier
        weight += inlier

        # A stretch that starts here takes the place of the dearest one.
        opening = np.flatnonzero(measured[time])
        slot = _dearest(cost)[opening] * count + opening
        cost.ravel()[slot] = np.where(rebuilt[time], rebuilt_step, step)[opening]
        mean.ravel()[slot] = value[opening]
        weight.ravel()[slot] = 1
        start.ravel()[slot] = time

        cost -= cost.min(0)
        start_before[time + 1] = (start * (cost == 0)).max(0)
    return _trace_back(start_before)


def _dearest(cost: Floats) -> Ints:
    """`cost.argmax(0)`, which numpy is slow to do along a short axis."""
    slots = np.arange(len(cost), dtype=np.int8)[:, None]
    return np.asarray(((cost == cost.max(0)) * slots).max(0), int)


def _trace_back(start_before: Ints) -> tuple[Ints, Ints]:
    is_step = np.zeros(start_before.T.shape, bool)
    tracks, columns = np.arange(len(is_step)), start_before[-1]
    while len(tracks):
        tracks, columns = tracks[columns > 0], columns[columns > 0]
        is_step[tracks, columns] = True
        columns = start_before[columns, tracks]
    tracks, columns = np.nonzero(is_step)
    return tracks, columns
