"""Values that no commit explains: which they are, and how often they occur."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kernelgauge.detection.grid import Grid
from kernelgauge.detection.neighbours import deviations
from kernelgauge.detection.robust import group_median
from kernelgauge.detection.window import Flags, Floats, Ints

STRAY_SIGMAS = 4.5  # from the local median; normal noise rarely gets there, even in a large suite
APART_SIGMAS = 3.0  # from both neighbours; nearer than this, two runs bear each other out

# Before any is seen, expect a stray in one run of thirty, and hold that belief as firmly as ten runs.
PRIOR_STRAYS = 0.3
PRIOR_RUNS = 10
SMALLEST_SUITE = 20  # rates per run are shared among at least this many series
PRIOR_WIDTH = 0.15  # a stray's usual size, until some are seen

DOUBTFUL_RATE = 0.25  # of strays, in each direction, in a disturbed run and among other doubtful values
SCATTERED_TIMES = 3.0  # its usual spread: samples that scatter more were interrupted


@dataclass(frozen=True)
class Strays:
    """The chance that a value is a stray, in each direction, and its usual size. All by series."""

    worse: Floats
    better: Floats
    width: Floats
    seen: Flags  # whether the family has had any


def find_strays(values: Floats, sigma: Floats, min_effect: Floats) -> tuple[Floats, Flags]:
    """Each value's distance from its local median, and whether it stands alone, as the first run of a step does too."""
    off_centre, apart = deviations(values)
    far = np.abs(off_centre) > np.maximum(STRAY_SIGMAS * sigma, min_effect)[:, None]
    return off_centre, far & (apart > APART_SIGMAS * sigma[:, None])


def doubtful_values(grid: Grid, off_centre: Floats, alone: Flags, usual_spread: Floats) -> Flags:
    """[series, time]. Values with scattered samples, and those that jumped together with every other provider's."""
    doubtful = np.zeros(alone.shape, bool)
    if grid.spread is not None:
        doubtful = grid.spread > np.maximum(SCATTERED_TIMES * usual_spread, grid.min_effect)[:, None]
    series, time = np.nonzero(alone & ~grid.rebuilt)
    slots = (grid.cases[series] * alone.shape[1] + time) * 2 + (off_centre[series, time] > 0)
    _, slot, together = np.unique(slots, return_inverse=True, return_counts=True)
    shared = (together[slot] > 1) & (together[slot] == np.bincount(grid.cases)[grid.cases[series]])
    doubtful[series[shared], time[shared]] = True
    return doubtful


def stray_rates(off_centre: Floats, counted: Flags, families: Ints, pools: Ints) -> Strays:
    """Learn from the `counted` strays. A series has its pool's rate, or its own if it strays again and again.

    A pool counts a family once a run, as an alert would.
    """
    runs = np.isfinite(off_centre).sum(1)
    exposure = np.bincount(pools, runs) + PRIOR_RUNS * np.maximum(np.bincount(pools), SMALLEST_SUITE)
    series, time = np.nonzero(counted)
    sizes = off_centre[series, time]

    def rate(side: Flags) -> Floats:
        own = np.bincount(series[side], minlength=len(runs))
        bursts = np.unique(np.stack([pools[series[side]], families[series[side]], time[side]]), axis=1)[0]
        pooled = (np.bincount(bursts, minlength=len(exposure)) + PRIOR_STRAYS) / exposure
        return np.asarray(np.maximum(pooled[pools], (own - 1) / (runs + 1)), np.float32)

    prior = np.repeat(np.arange(len(exposure)), 2)
    widths = group_median(np.append(np.full(len(prior), PRIOR_WIDTH), np.abs(sizes)), np.append(prior, pools[series]))
    return Strays(
        rate(sizes > 0), rate(sizes < 0), widths[2 * pools].astype(np.float32), np.isin(families, families[series])
    )


def settled(alone: Flags, values: Floats) -> Flags:
    """Without each series' newest value, which may yet turn out to be a step."""
    result = alone.copy()
    result[np.arange(len(values)), -1 - np.isfinite(values)[:, ::-1].argmax(1)] = False
    return result
