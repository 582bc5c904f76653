"""Pools evidence over neighbouring cells, by making a track of each slice's mean.

A slice's noise is learned from its own past, as a series' is, so cells that move together are not counted twice.
No cell can move its slices far: a large step of one cell is that cell's own track's business.
"""

from __future__ import annotations

import numpy as np

from kernelgauge.detection.baseline import Baseline
from kernelgauge.detection.evidence import Steps
from kernelgauge.detection.neighbours import filled
from kernelgauge.detection.noise import estimate_noise
from kernelgauge.detection.robust import INLIER_SIGMAS, cauchy
from kernelgauge.detection.slices import find_slices
from kernelgauge.detection.steps import fitted_levels
from kernelgauge.detection.strays import DOUBTFUL_RATE, find_strays, settled, stray_rates
from kernelgauge.detection.tracks import SLICE_STEPS_PER_RUN, Tracks, make_tracks
from kernelgauge.detection.window import Floats, Ints

CLIP_EFFECTS = 1.5  # a cell adds at most this many minimum effects to a slice, or INLIER_SIGMAS if that is more
MEMBER_RATE = 0.05  # the chance that a far value belongs to a change, against which its chance as a stray is weighed
COVERAGE = 0.75  # of a slice must be measured for it to have a value
LARGE_SLICE = 8  # cells; a few strays in a row can move a smaller one, so the two kinds learn their rates apart


def slice_tracks(baseline: Baseline, series: Tracks, steps: Steps) -> tuple[Tracks, list[Ints]]:
    """The tracks, and the series of each. `steps` are those of `series`. Cells weigh by the inverse of their noise."""
    grid, slices = baseline.grid, find_slices(baseline.grid)
    members = [group.series[mask] for group in slices for mask in group.members]
    layers = _bounded(baseline, series, steps), np.isfinite(series.values), series.doubt, series.rebuilt
    means = np.empty((len(layers), len(members), len(grid.commits)), np.float32)
    spread = np.empty(len(members), np.float32)
    stop = 0
    for group in slices:
        start, stop = stop, stop + len(group.members)
        weights = group.members / series.sigma[group.series]
        weights /= weights.sum(1, keepdims=True)
        for mean, layer in zip(means, layers, strict=True):
            mean[start:stop] = weights @ layer[group.series]
        spread[start:stop] = weights @ baseline.usual_spread[group.series]
    values = np.where(means[1] >= COVERAGE, means[0], np.nan)
    doubt = np.where(means[2] > DOUBTFUL_RATE / 2, np.float32(DOUBTFUL_RATE), 0)

    leader = np.array([cells[0] for cells in members], int)
    large = np.array([len(cells) >= LARGE_SLICE for cells in members], bool)
    min_effect, families = grid.min_effect[leader], grid.families[leader]
    noise = estimate_noise(values, min_effect, families, spread)
    off_centre, alone = find_strays(values, noise.sigma, min_effect / 2)
    strays = stray_rates(off_centre, settled(alone & (doubt == 0), values), families, 2 * grid.methods[leader] + large)
    rebuilt = means[3] > 0.5
    return make_tracks(values, doubt, baseline.lean, rebuilt, noise, strays, leader, SLICE_STEPS_PER_RUN), members


def _bounded(baseline: Baseline, series: Tracks, steps: Steps) -> Floats:
    """Each series from zero, with its steps and its distance from their levels clipped, and likely strays faded out."""
    reach = np.maximum(INLIER_SIGMAS * series.sigma, CLIP_EFFECTS * baseline.grid.min_effect)
    residual = series.values - fitted_levels(series, steps)
    bounded = np.clip(residual, -reach[:, None], reach[:, None])
    row, time = np.nonzero(np.abs(residual) > reach[:, None])
    far = residual[row, time]
    rate = np.maximum(np.where(far > 0, series.worse_rate[row], series.better_rate[row]), series.doubt[row, time])
    as_change = MEMBER_RATE * cauchy(far, series.change_width[row])
    bounded[row, time] *= as_change / (as_change + rate * cauchy(far, series.stray_width[row]))

    jumps = np.zeros_like(bounded)
    jumps[steps.track, steps.column] = np.clip(steps.size, -reach[steps.track], reach[steps.track])
    return np.nan_to_num(filled(bounded + np.cumsum(jumps, axis=1)))
