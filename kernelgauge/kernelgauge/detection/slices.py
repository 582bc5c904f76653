"""The parts of a matrix that tend to change together: all of it, one value of an axis, or one end of an axis."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np

from kernelgauge.cells import Scalar
from kernelgauge.detection.grid import Grid
from kernelgauge.detection.window import Flags, Ints

SMALLEST_SLICE = 3
MOST_CUTS = 6  # of a numeric axis: further ones would differ too little to add evidence
MOST_VALUES = 32  # of an axis that get a slice each; this keeps the work linear in the series
REGULAR_SHARE = 0.75  # of the runs of its family's best covered series; the others are sliced apart


@dataclass(frozen=True)
class Slices:
    """Some slices of one family."""

    series: Ints
    members: Flags  # [slice, series]


def find_slices(grid: Grid) -> list[Slices]:
    counts = (grid.runs >= 0).sum(1)
    most = np.zeros(grid.families.max() + 1, int)
    np.maximum.at(most, grid.families, counts)
    groups: dict[int, list[int]] = defaultdict(list)
    for series, group in enumerate((2 * grid.families + (counts >= REGULAR_SHARE * most[grid.families])).tolist()):
        groups[group].append(series)
    members = cache(_members)  # the providers and metrics of a benchmark share its matrix
    return [
        Slices(np.array(group), members(tuple(tuple(grid.window.series[series].params.items()) for series in group)))
        for group in groups.values()
        if len(group) >= SMALLEST_SLICE
    ]


def _members(matrix: tuple[tuple[tuple[str, Scalar], ...], ...]) -> Flags:
    cells = [dict(params) for params in matrix]
    masks = [np.ones((1, len(cells)), bool)]
    for axis in sorted({axis for params in cells for axis in params}):
        values = [params.get(axis) for params in cells]
        distinct = sorted(set(values), key=_order)
        rank_of = {value: rank for rank, value in enumerate(distinct)}
        ranks = np.array([rank_of[value] for value in values])
        if len(distinct) <= MOST_VALUES:
            masks.append(ranks == np.arange(len(distinct))[:, None])
        if all(isinstance(value, int | float) for value in distinct):
            cuts = np.arange(1, MOST_CUTS + 1)[:, None] * len(distinct) // (MOST_CUTS + 1)
            masks += [ranks < cuts, ranks >= cuts]
    members = np.concatenate(masks)
    return np.array(list({mask.tobytes(): mask for mask in members[members.sum(1) >= SMALLEST_SLICE]}.values()))


def _order(value: Scalar) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (np.inf, repr(value))
