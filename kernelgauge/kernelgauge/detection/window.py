"""The input of the statistics: one GPU model's runs on one branch, as arrays.

A `Window` holds the values as they were measured, by run and series. A `Grid` holds them by series and time, with a
commit's shards and lanes folded into one column, on a scale where differences are relative changes and more is worse.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelgauge.detection.arrays import MAD_TO_SIGMA, Flags, Floats, Ints, differences, median, places
from kernelgauge.document.cells import Params
from kernelgauge.document.units import Better

DEFAULT_MIN_EFFECT = 0.02

LINEAR_SHARE = 0.01  # of its largest size: below this, a series that touches zero is scaled linearly
DIGITS = 6  # what float32 keeps through a logarithm and back
_EXACT_POWERS = np.array([float(10**power) for power in range(23)])  # a float holds no higher one exactly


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
    spread: Floats | None = None  # [run, series]: `relative_spreads` of the samples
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


def relative_spreads(samples: Sequence[Sequence[float]]) -> Floats:
    """For each result, a robust standard deviation of its samples over their median, or NaN if they are too few."""
    counts, spreads = np.fromiter(map(len, samples), int), np.full(len(samples), np.nan)
    for length in np.unique(counts[counts >= 3]):
        alike = np.flatnonzero(counts == length)
        table = np.array([samples[at] for at in alike.tolist()], float)
        middle = median(table)
        scatter = MAD_TO_SIGMA * median(np.abs(table - middle[:, None]))
        spreads[alike] = scatter / np.where(middle == 0, np.nan, np.abs(middle))
    return spreads


@dataclass(frozen=True)
class Scale:
    """The logarithm of value over `unit`; for a series with zero or negative values its inverse hyperbolic sine."""

    unit: Floats
    positive: Flags
    sign: Floats  # -1 where higher is better

    @classmethod
    def fit(cls, series: Sequence[Series], values: Floats) -> Scale:
        """`values` is [series, time]."""
        largest = np.fmax.reduce(np.abs(values), axis=1, initial=0).astype(float)
        positive = np.asarray(~(values <= 0).any(1))
        unit = np.where(largest > 0, largest * np.where(positive, 1, LINEAR_SHARE), 1)
        return cls(unit, positive, np.array([1 if one.better == "lower" else -1 for one in series], np.float32))

    def apply(self, values: Floats) -> Floats:
        unit = self.unit[:, None]  # a tiny value over it can round to zero, so the logarithms are subtracted
        scaled = (np.log(np.where(self.positive[:, None], values, unit)) - np.log(unit)).astype(np.float32)
        scaled[~self.positive] = np.arcsinh(values[~self.positive] / unit[~self.positive])
        scaled *= self.sign[:, None]
        return scaled

    def restore(self, series: Ints, scaled: Floats) -> Floats:
        plain, unit, positive = scaled.astype(float) * self.sign[series], self.unit[series], self.positive[series]
        values = np.where(positive, np.exp(plain + np.log(unit)), unit * np.sinh(plain * ~positive))
        return to_digits(values)

    def relative_change(self, series: Ints, before: Floats, after: Floats) -> Floats:
        """The change in value between two scaled levels, over the size of the first; NaN from zero."""
        old, new = (level.astype(float) * self.sign[series] for level in (before, after))
        with np.errstate(over="ignore", invalid="ignore"):  # a change too large for a float is infinite
            size = np.abs(np.sinh(old))
            linear = (np.sinh(new) - np.sinh(old)) / np.where(size > 0, size, np.nan)
            return np.where(self.positive[series], np.expm1(new - old), np.where(new == old, 0, linear))

    def interval(self, series: Ints, before: Floats, after: Floats, margin: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest relative change, if the scaled one is known to within `margin`."""
        one, other = (self.relative_change(series, before, after + side * margin) for side in (-1, 1))
        return np.minimum(one, other), np.maximum(one, other)


def to_digits(values: Floats) -> Floats:
    """Each rounded to DIGITS significant ones, so that it prints as short as it is known."""
    with np.errstate(divide="ignore"):
        decimals = DIGITS - 1 - np.floor(np.log10(np.abs(values)))
    usual = (decimals >= 0) & (decimals < len(_EXACT_POWERS))
    rounded, powers = np.empty(len(values)), _EXACT_POWERS[decimals[usual].astype(int)]
    rounded[usual] = np.rint(values[usual] * powers) / powers
    rounded[~usual] = [float(f"{value:.{DIGITS}g}") for value in values[~usual].tolist()]
    return rounded


@dataclass(frozen=True)
class Grid:
    """A commit has as many columns as its most repeated series has measurements. Tainted values are left out."""

    window: Window
    scale: Scale
    values: Floats  # [series, time], scaled
    runs: Ints  # [series, time]: the window's row, or -1
    commits: Ints  # [time]
    spread: Floats | None  # [series, time]
    rebuilt: Flags  # [series, time]: the fingerprint differs from the previous measurement's
    min_effect: Floats  # [series], scaled
    benchmarks: Ints  # [series]
    families: Ints  # [series]: equal for one benchmark, provider, metric, timer and lane
    methods: Ints  # [series]: equal for one metric and timer
    points: Ints  # [series]: equal for equal params
    cases: Ints  # [series]: equal where only the provider differs

    def by_run(self, labels: NDArray[Any], missing: int = 0) -> NDArray[Any]:
        """A fact about each run, at each of its measurements."""
        return np.append(labels, labels.dtype.type(missing)).take(self.runs)


def number(keys: Iterable[Hashable]) -> Ints:
    """Equal numbers for equal keys, from 0."""
    numbers: dict[Hashable, int] = defaultdict(count().__next__)
    return np.fromiter(map(numbers.__getitem__, keys), int)


def build_grid(window: Window) -> Grid:
    runs, commits = _fold(window.commits, window.usable)
    series = window.series
    # Without shards or repeats, a column is one run. Copying whole runs is several times faster than picking values.
    usual = runs.max(0)
    odd = places(runs != usual)

    def gather(array: NDArray[Any], missing: float) -> NDArray[Any]:
        result = np.ascontiguousarray(array[usual].T)
        result[odd] = np.where(runs[odd] >= 0, array[runs[odd], odd[0]], missing)
        return result

    values = gather(np.asarray(window.values, float), np.nan)
    scale = Scale.fit(series, values)
    rebuilt = np.zeros(runs.shape, bool)
    if window.fingerprints is not None and (varies := np.ptp(window.fingerprints, axis=0) > 0).any():
        rebuilt[varies] = _find_rebuilt(gather(window.fingerprints, 0)[varies])
    families = number(map(attrgetter("benchmark", "provider", "metric", "timer", "lane", "revision"), series))
    leaders = [series[first] for first in np.unique(families, return_index=True)[1].tolist()]
    benchmarks = number(one.benchmark for one in leaders)[families]
    methods = number((one.metric, one.timer) for one in leaders)[families]
    settings = number((one.benchmark, one.metric, one.timer, one.lane, one.revision) for one in leaders)[families]
    points = _points(series)
    return Grid(
        window,
        scale,
        scale.apply(values),
        runs,
        commits,
        None if window.spread is None else gather(window.spread, np.nan).astype(np.float32),
        rebuilt,
        np.log1p(np.array([one.min_effect for one in series], np.float32)),
        benchmarks,
        families,
        methods,
        points,
        np.unique(points * len(series) + settings, return_inverse=True)[1],
    )


def _points(series: Sequence[Series]) -> Ints:
    """Equal numbers for equal params. Many series share one dict, which is then looked at once."""
    each = [one.params for one in series]
    distinct = dict(zip(map(id, each), each, strict=True))
    return number(frozenset(params.items()) for params in distinct.values())[number(map(id, each))]


def _fold(commits: Ints, usable: Flags) -> tuple[Ints, Ints]:
    if (np.diff(commits) > 0).all():
        rows = np.flatnonzero(usable.any(1))
        return np.ascontiguousarray(np.where(usable[rows].T, rows.astype(np.int32), np.int32(-1))), commits[rows]
    columns: list[Ints] = []
    column_commits: list[int] = []
    for rows in np.split(np.arange(len(commits)), np.flatnonzero(np.diff(commits)) + 1):
        left = usable[rows]
        while left.any():
            first = left.argmax(0) if len(rows) > 1 else 0
            columns.append(np.where(left.any(0), rows[first], -1).astype(np.int32))
            column_commits.append(commits[rows[0]])
            left[first, np.arange(left.shape[1])] = False
    return np.stack(columns, axis=1), np.array(column_commits)


def _find_rebuilt(prints: Ints) -> Flags:
    """Where a fingerprint changes. One return to an earlier one is a revert; more are an autotuner that flips."""
    changed: Flags = np.abs(differences(np.where(prints != 0, prints, np.nan))) > 0
    often = np.flatnonzero(changed.sum(1) > 2)
    distinct = (np.diff(np.sort(prints[often], axis=1), prepend=0) != 0).sum(1)
    changed[often[changed[often].sum(1) > distinct]] = False
    return changed
