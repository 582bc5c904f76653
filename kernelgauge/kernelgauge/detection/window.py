"""What the statistics are given: one GPU model's runs on one branch, as arrays."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelgauge.cells import Params
from kernelgauge.units import Better

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

DEFAULT_MIN_EFFECT = 0.02
MAD_TO_SIGMA = 1.4826  # for a normal distribution


@dataclass(frozen=True)
class Series:
    """One column of a window. A stored series has one for each lane and revision of its timer."""

    benchmark: str
    params: Params
    provider: str = ""
    metric: str = "latency"
    timer: str = ""
    better: Better = "lower"
    min_effect: float = DEFAULT_MIN_EFFECT
    lane: int = 0
    revision: int = 1


@dataclass(frozen=True)
class Window:
    """Runs (rows) by series (columns). Every optional array may be None when nothing is known.

    Rows are in commit order, and within a commit in an order that does not depend on arrival, such as time of
    measurement and then id. Rows of one commit are repeats where they measure the same series, and shards elsewhere.
    """

    series: Sequence[Series]
    commits: Ints  # [run]: the commit's position on the branch; never decreasing, and gaps are fine
    values: Floats  # [run, series], one unit a series; NaN where not measured
    tainted: Flags | None = None  # [run, series]
    spread: Floats | None = None  # [run, series]: `relative_spread` of the samples
    fingerprints: Ints | None = None  # [run, series]: equal numbers for equal fingerprints, 0 for unknown
    cards: Ints | None = None  # [run]: equal numbers for the same card, 0 for unknown
    environments: Ints | None = None  # [run]: equal numbers for the same driver and toolchain, 0 for unknown

    @cached_property
    def usable(self) -> Flags:
        """[run, series]: measured, and not tainted."""
        measured = np.isfinite(self.values)
        return measured if self.tainted is None else measured & ~self.tainted

    @property
    def has_value(self) -> Flags:
        """[series]: whether any run is usable."""
        return np.asarray(self.usable.any(0))

    def rows(self, rows: slice | Flags | Ints | list[int]) -> Window:
        return Window(self.series, **{name: array[rows] for name, array in self._arrays().items()})

    def columns(self, columns: Ints) -> Window:
        if np.array_equal(columns, np.arange(len(self.series))):
            return self
        arrays = {name: array[:, columns] if array.ndim == 2 else array for name, array in self._arrays().items()}
        return Window([self.series[column] for column in columns.tolist()], **arrays)

    def followed_by(self, other: Window) -> Window:
        later = other._arrays()
        return Window(self.series, **{name: np.concatenate([own, later[name]]) for name, own in self._arrays().items()})

    def _arrays(self) -> dict[str, Any]:
        return {name: array for name, array in vars(self).items() if name != "usable" and isinstance(array, np.ndarray)}


def relative_spread(samples: Sequence[float] | None) -> float:
    """A robust standard deviation of one result's samples over their median, or NaN if they are too few to tell."""
    if samples is None or len(samples) < 3:
        return float("nan")
    middle = statistics.median(samples)
    if middle == 0:
        return float("nan")
    return MAD_TO_SIGMA * statistics.median([abs(sample - middle) for sample in samples]) / abs(middle)
