"""How much each series moves between runs when nothing has changed, and how often it has outliers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kernelgauge.detection.arrays import deviations, differences, group_median, middle_pair, t_quantile
from kernelgauge.detection.grid import Grid
from kernelgauge.detection.thresholds import T
from kernelgauge.detection.window import MAD_TO_SIGMA, Flags, Floats, Ints

SMALLEST_NOISE = 1e-5  # above float32's rounding, for a minimum effect of zero
TRIMMED_SIGMA = 0.975  # what trimming leaves of a normal's standard deviation, at an estimated limit
DOF_PER_DIFFERENCE = 0.6  # neighbouring differences share a value


@dataclass(frozen=True)
class Noise:
    """All by series."""

    measured: Floats  # the standard deviation; NaN with nothing to go on
    sigma: Floats  # what the tests use: never NaN, and never far below the minimum effect
    from_runs: Flags  # whether it rests on several runs, and not on samples or the family alone
    dof: Floats  # how well it is known, as the degrees of freedom of Student's t

    @property
    def margin(self) -> Floats:
        """Half the 95% interval of a single value."""
        return t_quantile(self.dof) * np.where(np.isnan(self.measured), self.sigma, self.measured)


def estimate_noise(values: Floats, min_effect: Floats, families: Ints, spread: Floats) -> Noise:
    """From successive differences, which a step touches only once. `spread` is each series' usual one, or NaN.

    A short history can look quiet by luck, so the estimate is raised, never lowered, towards the samples' spread and
    the family's median. Their pull fades as the history grows.
    """
    floor = np.maximum(T.floor_share * min_effect, SMALLEST_NOISE)
    jumps = np.abs(differences(values)) * np.float32(0.5**0.5)
    own = MAD_TO_SIGMA * middle_pair(jumps)[0]
    squares = np.square(jumps)
    for _ in range(2):
        kept = jumps <= T.trim_sigmas * np.maximum(own, floor)[:, None]
        count = kept.sum(1)
        own = np.sqrt(np.where(kept, squares, 0).sum(1) / np.maximum(count, 1)).astype(np.float32) / TRIMMED_SIGMA
    # A lone difference may be the very change that is to be judged.
    known = np.isfinite(jumps).sum(1) >= 2
    own = np.where(known, own, np.nan)
    own_dof = np.where(known, DOF_PER_DIFFERENCE * count, 0)

    family = np.where(np.bincount(families)[families] >= T.smallest_family, group_median(own, families), np.nan)
    hint = np.fmax(spread, family)
    hint_dof = T.prior_dof * np.isfinite(spread) + np.minimum(T.prior_dof, 2 * own_dof) * np.isfinite(family)
    pull = hint_dof / np.maximum(hint_dof + own_dof, 1)
    excess = np.fmax(np.square(hint, dtype=float) - np.square(own), 0)
    measured = np.where(known, np.sqrt(np.square(own) + np.square(pull) * excess), hint)
    sigma = np.maximum(np.where(np.isnan(measured), T.unknown_noise, measured), floor)
    # A floor far above what was measured is a safe bound, however roughly that is known.
    headroom = np.where(np.isnan(measured), 1, sigma / np.fmax(measured, sigma / T.most_headroom))
    dof = (own_dof + hint_dof + 1) * headroom
    return Noise(measured, sigma.astype(np.float32), known, dof.astype(np.float32))


@dataclass(frozen=True)
class Outliers:
    """The chance that a value is an outlier, in each direction, and its usual size. All by series."""

    worse: Floats
    better: Floats
    width: Floats
    seen: Flags  # whether the family has had any


def find_outliers(values: Floats, sigma: Floats, min_effect: Floats) -> tuple[Floats, Flags]:
    """Each value's distance from its local median, and whether it stands alone, as the first run of a step does too."""
    off_centre, apart = deviations(values)
    far = np.abs(off_centre) > np.maximum(T.outlier_sigmas * sigma, min_effect)[:, None]
    return off_centre, far & (apart > T.apart_sigmas * sigma[:, None])


def doubtful_values(grid: Grid, off_centre: Floats, alone: Flags, usual_spread: Floats) -> Flags:
    """[series, time]. Values with scattered samples, and those that jumped together with every other provider's."""
    doubtful = np.zeros(alone.shape, bool)
    if grid.spread is not None:
        doubtful = grid.spread > np.maximum(T.scattered_times * usual_spread, grid.min_effect)[:, None]
    series, time = np.nonzero(alone & ~grid.rebuilt)
    slots = (grid.cases[series] * alone.shape[1] + time) * 2 + (off_centre[series, time] > 0)
    _, slot, together = np.unique(slots, return_inverse=True, return_counts=True)
    shared = (together[slot] > 1) & (together[slot] == np.bincount(grid.cases)[grid.cases[series]])
    doubtful[series[shared], time[shared]] = True
    return doubtful


def outlier_rates(off_centre: Floats, counted: Flags, families: Ints, pools: Ints) -> Outliers:
    """Learn from the `counted` outliers. A series has its pool's rate, or its own if it has them again and again.

    A pool counts a family once a run, as an alert would.
    """
    runs = np.isfinite(off_centre).sum(1)
    exposure = np.bincount(pools, runs) + T.prior_runs * np.maximum(np.bincount(pools), T.smallest_suite)
    series, time = np.nonzero(counted)
    sizes = off_centre[series, time]

    def rate(side: Flags) -> Floats:
        own = np.bincount(series[side], minlength=len(runs))
        bursts = np.unique(np.stack([pools[series[side]], families[series[side]], time[side]]), axis=1)[0]
        pooled = (np.bincount(bursts, minlength=len(exposure)) + T.prior_outliers) / exposure
        return np.asarray(np.maximum(pooled[pools], (own - 1) / (runs + 1)), np.float32)

    prior = np.repeat(np.arange(len(exposure)), 2)
    widths = group_median(np.append(np.full(len(prior), T.prior_width), np.abs(sizes)), np.append(prior, pools[series]))
    return Outliers(
        rate(sizes > 0), rate(sizes < 0), widths[2 * pools].astype(np.float32), np.isin(families, families[series])
    )


def settled(alone: Flags, values: Floats) -> Flags:
    """Without each series' newest value, which may yet turn out to be a step."""
    result = alone.copy()
    result[np.arange(len(values)), -1 - np.isfinite(values)[:, ::-1].argmax(1)] = False
    return result
