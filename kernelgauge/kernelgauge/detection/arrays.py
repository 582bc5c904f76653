"""Robust estimates and neighbours along the rows of a [series, time] array, in which NaN means not measured."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from kernelgauge.detection.thresholds import T

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Table = TypeVar("Table")

MAD_TO_SIGMA = 1.4826  # for a normal distribution


def pick(values: NDArray[Any], columns: Ints) -> NDArray[Any]:
    """One value from each row."""
    return values[np.arange(len(values)), columns]


def places(flags: Flags) -> tuple[Ints, Ints]:
    """The row and the column of each true flag. `np.nonzero` takes four times as long in two dimensions."""
    return np.divmod(np.flatnonzero(flags), flags.shape[1])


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
    reach = T.inlier_sigmas * noise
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


def packed(values: Floats) -> Floats:
    """Each row with its gaps moved to the front."""
    measured = np.isfinite(values)
    return values if measured.all() else np.take_along_axis(values, np.argsort(measured, axis=1, kind="stable"), 1)


def latest_column(measured: Flags) -> Ints:
    """The column of the latest measurement up to each time, or -1."""
    latest = np.tile(np.arange(measured.shape[1], dtype=np.int16), (len(measured), 1))
    gaps, back = _gaps(measured)
    latest.ravel()[gaps] -= back
    return latest


def _gaps(measured: Flags) -> tuple[Ints, Ints]:
    """The flat index of each gap, and how many columns back the measurement before it is, or else the column -1."""
    gaps = np.flatnonzero(~measured)
    begins = (np.diff(gaps, prepend=-2) > 1) | (gaps % measured.shape[1] == 0)
    return gaps, gaps + 1 - np.maximum.accumulate(gaps * begins)


def adjacent_columns(measured: Flags) -> tuple[Ints, Ints]:
    """The columns of the previous and of the next measurement, or -1."""
    previous, following = np.full((2, *measured.shape), -1, np.int16)
    previous[:, 1:] = latest_column(measured)[:, :-1]
    from_end = latest_column(measured[:, ::-1])[:, -2::-1]
    following[:, :-1] = np.where(from_end < 0, -1, measured.shape[1] - 1 - from_end)
    return previous, following


def differences(values: Floats) -> Floats:
    """Each measurement less the previous one."""
    result = np.full_like(values, np.nan)
    result[:, 1:] = values[:, 1:] - filled(values)[:, :-1]
    return result


def filled(values: Floats) -> Floats:
    """The values, with each gap holding the measurement before it."""
    gaps, back = _gaps(np.isfinite(values))
    result = values.copy()
    result.ravel()[gaps] = result.take(gaps - np.minimum(back, gaps % values.shape[1]))
    return result


def deviations(values: Floats) -> tuple[Floats, Floats]:
    """How far each measurement lies from the median of the five around it, and from the nearer of its neighbours.

    The median follows a step exactly and ignores up to two outliers. At either end it is that of the first or last
    five, and of the first three in a series shorter than five. Shorter ones deviate nowhere.
    """
    measured = np.isfinite(values)
    flat = values[measured]
    counts = measured.sum(1)
    ends = np.cumsum(counts)
    starts = ends - counts

    padded = np.pad(flat, 2)
    a, b, c, d, e = (padded[shift : shift + len(flat)] for shift in range(5))
    centre = _median_of_three(
        c, np.maximum(np.minimum(a, b), np.minimum(d, e)), np.minimum(np.maximum(a, b), np.maximum(d, e))
    )
    first, end = starts[counts >= 5], ends[counts >= 5]
    centre[first] = centre[first + 1] = centre[first + 2]
    centre[end - 1] = centre[end - 2] = centre[end - 3]
    for count in range(1, 5):
        short = starts[counts == count] + np.arange(count)[:, None]
        centre[short] = _median_of_three(*flat[short[:3]]) if count >= 3 else flat[short]

    jumps = np.abs(np.diff(padded[1:-1]))
    jumps[starts] = jumps[ends] = np.inf
    off_centre, apart = np.full((2, *values.shape), np.nan, values.dtype)
    off_centre[measured] = flat - centre
    apart[measured] = np.minimum(jumps[:-1], jumps[1:])
    return off_centre, apart


def _median_of_three(a: Floats, b: Floats, c: Floats) -> Floats:
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))


def select(table: Table, rows: Flags | Ints) -> Table:
    """Some rows of a dataclass of parallel arrays."""
    return type(table)(**{name: column[rows] for name, column in vars(table).items()})


def concatenate(tables: Sequence[Table]) -> Table:
    names = vars(tables[0])
    return type(tables[0])(**{name: np.concatenate([getattr(table, name) for table in tables]) for name in names})
