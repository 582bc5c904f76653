"""Each measurement's neighbours in time, skipping what was not measured. Arrays are [series, time]."""

from __future__ import annotations

import numpy as np

from kernelgauge.detection.window import Flags, Floats, Ints


def latest_column(measured: Flags) -> Ints:
    """The column of the latest measurement up to each time, or -1."""
    time = np.arange(measured.shape[1], dtype=np.int16)
    return np.maximum.accumulate(np.where(measured, time, np.int16(-1)), axis=1)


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
    measured = np.isfinite(values)
    gappy = np.flatnonzero(~measured.all(1))
    if not len(gappy):
        return values
    result = values.copy()
    result[gappy] = np.take_along_axis(values[gappy], np.maximum(latest_column(measured[gappy]), 0), 1)
    return result


def deviations(values: Floats) -> tuple[Floats, Floats]:
    """How far each measurement lies from the median of the five around it, and from the nearer of its neighbours.

    The median follows a step exactly and ignores up to two strays. At either end it is that of the first or last five,
    and of the first three in a series shorter than five. Shorter series still deviate nowhere.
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
