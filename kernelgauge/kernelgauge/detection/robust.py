"""Robust estimates along the rows of a [series, time] array, in which NaN means not measured."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelgauge.detection.window import Floats, Ints

INLIER_SIGMAS = 3.5  # a normal value lies further out once in 2,000


def pick(values: NDArray[Any], columns: Ints) -> NDArray[Any]:
    """One value from each row."""
    return values[np.arange(len(values)), columns]


def middle_pair(values: Floats) -> tuple[Floats, Floats]:
    """The lower and the upper median, which are NaN for an empty row."""
    ordered = np.sort(values, axis=1)
    count = np.isfinite(values).sum(1)
    return pick(ordered, np.maximum(count - 1, 0) // 2), pick(ordered, count // 2)


def median(values: Floats) -> Floats:
    lower, upper = middle_pair(values)
    return (lower + upper) / 2


def level(values: Floats, noise: Floats) -> tuple[Floats, Ints]:
    """The mean of the values near the median, and their number."""
    lower, upper = middle_pair(values)
    reach = INLIER_SIGMAS * noise
    # Between two values that disagree there is no level. Noise mostly makes things worse, so take the better one.
    centre = np.where(upper - lower > 2 * reach, lower, (lower + upper) / 2)
    deviation = values - centre[:, None]
    near = np.abs(deviation) <= reach[:, None]
    count = near.sum(1)
    return centre + np.where(near, deviation, 0).sum(1) / np.maximum(count, 1).astype(values.dtype), count


def between(values: Floats, start: Ints, stop: Ints) -> Floats:
    """Each row's values from its `start` up to its `stop`, and NaN elsewhere."""
    time = np.arange(values.shape[1], dtype=np.int16)
    inside = (time >= start.astype(np.int16)[:, None]) & (time < stop.astype(np.int16)[:, None])
    return np.where(inside, values, np.nan)


def group_median(values: Floats, groups: Ints) -> Floats:
    """For each element of a vector, the median of its group's finite values."""
    order = np.lexsort((values, groups))
    sizes = np.bincount(groups)
    finite = np.bincount(groups, np.isfinite(values)).astype(int)
    middle: Ints = order[(np.cumsum(sizes) - sizes + finite // 2)[groups]]
    return values[middle]


def t_quantile(dof: Floats) -> Floats:
    """Half a 95% interval of Student's t, by the Cornish-Fisher series: within 1% from two degrees of freedom."""
    return np.polyval([1.59, 2.556, 2.823, 2.372, 1.96], 1 / dof)


def cauchy(value: Floats, width: Floats) -> Floats:
    """The density."""
    return np.asarray(width / (np.pi * (np.square(width) + np.square(value))))
