"""Where a series' values are expected to lie."""

from __future__ import annotations

import statistics
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kernelgauge.detection.window import MAD_TO_SIGMA
from kernelgauge_service.series.history import Point

_SIGMAS = 3
_FEWEST_DEVIATIONS = 4


class Band(NamedTuple):
    level: float
    low: float
    high: float


def noise_band(points: Sequence[Point], change_positions: Iterable[int]) -> list[Band]:
    """For each point, the median between two changes and three standard deviations around it; none from too few.

    It describes the plotted values, differences between cards included, and plays no part in raising alerts.
    """
    starts = sorted(set(change_positions))
    stretches: dict[int, list[float]] = defaultdict(list)
    for point in points:
        if point.tainted is None:
            stretches[bisect_right(starts, point.position)].append(point.value)
    levels = {index: statistics.median(values) for index, values in stretches.items()}
    deviations = [
        abs(value / levels[index] - 1)
        for index, values in stretches.items()
        if len(values) > 1 and levels[index]
        for value in values
    ]
    if len(deviations) < _FEWEST_DEVIATIONS:
        return []
    width = _SIGMAS * MAD_TO_SIGMA * statistics.median(deviations)
    bands = []
    for point in points:
        level = levels.get(bisect_right(starts, point.position), point.value)
        bands.append(Band(level, level - width * abs(level), level + width * abs(level)))
    return bands
