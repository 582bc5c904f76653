"""The time series that are searched for steps: every stored series, and the mean of every slice of a matrix.

Slices pool the evidence of neighbouring cells. A slice's noise is learned from its own past, so cells that move
together are not counted twice. Each cell's share is clipped, since a large step of one cell shows in its own track.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kernelgauge.detection.arrays import Flags, Floats, Ints, filled, level, places
from kernelgauge.detection.baseline import (
    Baseline,
    Noise,
    Outliers,
    estimate_noise,
    find_outliers,
    outlier_rates,
    settled,
)
from kernelgauge.detection.distributions import cauchy
from kernelgauge.detection.thresholds import T
from kernelgauge.detection.window import Grid, number
from kernelgauge.document.cells import Params, Scalar


@dataclass(frozen=True)
class Tracks:
    values: Floats  # [track, time]
    doubt: Floats  # [track, time]: a value's own chance of being an outlier, where that exceeds its track's
    skew: Floats  # [track, time]: how much such outliers favour the worse side, from -1 to 1
    rebuilt: Flags  # [track, time]
    sigma: Floats
    dof: Floats
    worse_rate: Floats
    better_rate: Floats
    outlier_width: Floats
    change_width: Floats
    log_prior: Floats  # of a step at any one commit
    leader: Ints  # one of its series, which stands for its benchmark and minimum effect

    @property
    def crowding(self) -> float:
        """What the suite's size takes off the log-odds of each step."""
        return T.crowding_power * math.log(max(len(self.values) / T.crowded_tracks, 1))


def _make_tracks(
    values: Floats,
    doubt: Floats,
    skew: Floats,
    rebuilt: Flags,
    noise: Noise,
    outliers: Outliers,
    leader: Ints,
    steps_per_run: float,
) -> Tracks:
    narrowest = T.width_sigmas * noise.sigma
    return Tracks(
        values,
        doubt,
        np.broadcast_to(skew, values.shape),
        rebuilt,
        noise.sigma,
        noise.dof,
        outliers.worse,
        outliers.better,
        np.maximum(outliers.width, narrowest),
        np.maximum(T.change_width, narrowest),
        np.full(len(values), np.log(steps_per_run / max(len(values), T.smallest_suite)), np.float32),
        leader,
    )


def series_tracks(baseline: Baseline) -> Tracks:
    series = np.arange(len(baseline.values))
    return _make_tracks(
        baseline.values,
        baseline.doubt,
        baseline.skew,
        baseline.grid.rebuilt,
        baseline.noise,
        baseline.outliers,
        series,
        T.series_steps_per_run,
    )


def slice_tracks(baseline: Baseline, series: Tracks, steps: Floats) -> tuple[Tracks, list[Ints]]:
    """The tracks, and the series of each. `steps` are the `step_sizes` of `series`."""
    grid, slices = baseline.grid, _find_slices(baseline.grid)
    members = [group.series[mask] for group in slices for mask in group.members]
    layers = _bounded(baseline, series, steps), np.isfinite(series.values), series.doubt, series.rebuilt
    means = np.empty((len(layers), len(members), len(grid.commits)), np.float32)
    spread = np.empty(len(members), np.float32)
    stop = 0
    for group in slices:
        start, stop = stop, stop + len(group.members)
        # Cells weigh by the inverse of their noise.
        weights = group.members / series.sigma[group.series]
        weights /= weights.sum(1, keepdims=True)
        for mean, layer in zip(means, layers, strict=True):
            mean[start:stop] = weights @ layer[group.series]
        spread[start:stop] = weights @ baseline.usual_spread[group.series]
    values = np.where(means[1] >= T.coverage, means[0], np.nan)
    doubt = np.where(means[2] > T.doubtful_rate / 2, np.float32(T.doubtful_rate), 0)

    leader = np.array([cells[0] for cells in members], int)
    large = np.array([len(cells) >= T.large_slice for cells in members], bool)
    min_effect, families = grid.min_effect[leader], grid.families[leader]
    noise = estimate_noise(values, min_effect, families, spread)
    off_centre, alone = find_outliers(values, noise.sigma, min_effect / 2)
    outliers = outlier_rates(
        off_centre, settled(alone & (doubt == 0), values), families, 2 * grid.methods[leader] + large
    )
    rebuilt = means[3] > 0.5
    return _make_tracks(values, doubt, baseline.skew, rebuilt, noise, outliers, leader, T.slice_steps_per_run), members


def _bounded(baseline: Baseline, series: Tracks, steps: Floats) -> Floats:
    """Each series from zero, with its steps and its distance from their levels clipped, and outliers faded out."""
    reach = np.maximum(T.inlier_sigmas * series.sigma, T.clip_effects * baseline.grid.min_effect)
    climbed = np.cumsum(steps, axis=1)
    residual = series.values - (climbed + level(series.values - climbed, series.sigma)[0][:, None])
    bounded = np.clip(residual, -reach[:, None], reach[:, None])
    row, time = places(np.abs(residual) > reach[:, None])
    far = residual[row, time]
    rate = np.maximum(np.where(far > 0, series.worse_rate[row], series.better_rate[row]), series.doubt[row, time])
    as_change = T.member_rate * cauchy(far, series.change_width[row])
    bounded[row, time] *= as_change / (as_change + rate * cauchy(far, series.outlier_width[row]))

    jumps = np.clip(steps, -reach[:, None], reach[:, None])
    return np.nan_to_num(filled(bounded + np.cumsum(jumps, axis=1)))


@dataclass(frozen=True)
class Slices:
    """Some slices of one family."""

    series: Ints
    members: Flags  # [slice, series]


def _find_slices(grid: Grid) -> list[Slices]:
    """The parts of a matrix that tend to change together: all of it, one value of an axis, or one end of an axis."""
    counts = (grid.runs[:, -T.depth :] >= 0).sum(1)
    most = np.zeros(grid.families.max() + 1, int)
    np.maximum.at(most, grid.families, counts)
    labels = number((2 * grid.families + (counts >= T.coverage * most[grid.families])).tolist())
    groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    members: dict[bytes, Flags] = {}  # the providers and metrics of a benchmark share its matrix
    slices = []
    for group in (group for group in groups if len(group) >= T.smallest_slice):
        if (matrix := grid.points[group].tobytes()) not in members:
            members[matrix] = _members([grid.window.series[series].params for series in group.tolist()])
        slices.append(Slices(group, members[matrix]))
    return slices


def _members(cells: Sequence[Params]) -> Flags:
    masks = [np.ones((1, len(cells)), bool)]
    for axis in sorted({axis for params in cells for axis in params}):
        values = [params.get(axis) for params in cells]
        distinct = sorted(set(values), key=_order)
        rank_of = {value: rank for rank, value in enumerate(distinct)}
        ranks = np.array([rank_of[value] for value in values])
        if len(distinct) <= T.most_values:
            masks.append(ranks == np.arange(len(distinct))[:, None])
        if all(isinstance(value, int | float) for value in distinct):
            cuts = np.arange(1, T.most_cuts + 1)[:, None] * len(distinct) // (T.most_cuts + 1)
            masks += [ranks < cuts, ranks >= cuts]
    members = np.concatenate(masks)
    return np.array(list({mask.tobytes(): mask for mask in members[members.sum(1) >= T.smallest_slice]}.values()))


def _order(value: Scalar) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (np.inf, repr(value))
