"""How some measurements differ from those next to them in time: an offset that a step in between hardly disturbs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelgauge.detection.robust import median, middle_pair
from kernelgauge.detection.window import MAD_TO_SIGMA, Flags, Floats, Ints

STEADY_FROM = 7  # differences. Fewer cannot tell their own scatter: each stray makes two
STEADY_SHARE = 0.8
MEDIAN_VARIANCE = 2.0  # of a median over that of a mean (1.57), and more because the differences overlap


@dataclass(frozen=True)
class Contrast:
    """All by series."""

    size: Floats  # NaN without a difference
    error: Floats
    count: Ints
    steady: Flags  # nearly all differences are close to `size`, so it is no accident of a few strays


def beside(array: NDArray[Any], adjacent: tuple[Ints, Ints], columns: Ints, missing: float) -> NDArray[Any]:
    """For `columns`, what `array` holds at the previous measurement and, in as many more columns, at the next."""
    at = np.hstack([side[:, columns] for side in adjacent])
    # Most series agree on these columns, and taking whole columns is several times faster.
    usual = np.clip(np.append(columns - 1, columns + 1), 0, array.shape[1] - 1).astype(at.dtype)
    result = array[:, usual]
    rows, odd = np.nonzero(at != usual)
    result[rows, odd] = np.where(at[rows, odd] >= 0, array[rows, at[rows, odd]], missing)
    return result


def contrast(differences: Floats, sigma: Floats) -> Contrast:
    """The median of each series' differences; of two middle ones, the nearer to zero."""
    count = np.isfinite(differences).sum(1)
    size = np.clip(0, *middle_pair(differences))
    distance = np.abs(differences - size[:, None])
    scatter = np.where(count >= STEADY_FROM, MAD_TO_SIGMA * median(distance), 2**0.5 * sigma)
    error = scatter * np.sqrt(np.minimum(MEDIAN_VARIANCE, count) / np.maximum(count, 1))
    close = (distance < np.abs(size)[:, None] / 2).sum(1)
    return Contrast(size, error, count, (close >= STEADY_FROM) & (close >= STEADY_SHARE * count))
