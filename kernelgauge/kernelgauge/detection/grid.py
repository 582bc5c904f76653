"""A window rearranged for the statistics: [series, time], with a commit's shards folded into one column."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelgauge.detection.neighbours import adjacent_columns
from kernelgauge.detection.scale import Scale
from kernelgauge.detection.window import Flags, Floats, Ints, Series, Window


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
    families: Ints  # [series]: equal for one benchmark, provider, metric and timer
    methods: Ints  # [series]: equal for one metric and timer
    cases: Ints  # [series]: equal where only the provider differs

    def by_run(self, labels: NDArray[Any], missing: int = 0) -> NDArray[Any]:
        """A fact about each run, at each of its measurements."""
        return np.append(labels, labels.dtype.type(missing))[self.runs]


def number(keys: Iterable[Hashable]) -> Ints:
    """Equal numbers for equal keys, from 0."""
    numbers: dict[Hashable, int] = defaultdict(count().__next__)
    return np.fromiter(map(numbers.__getitem__, keys), int)


def families_of(series: Sequence[Series]) -> Ints:
    return number(map(attrgetter("benchmark", "provider", "metric", "timer"), series))


def build_grid(window: Window) -> Grid:
    runs, commits = _fold(window.commits, window.usable)
    series = window.series
    # Without shards or repeats, a column is one run. Copying whole runs is several times faster than picking values.
    usual = runs.max(0)
    odd = np.nonzero(runs != usual)

    def gather(array: NDArray[Any], missing: float) -> NDArray[Any]:
        result = np.ascontiguousarray(array[usual].T)
        result[odd] = np.where(runs[odd] >= 0, array[runs[odd], odd[0]], missing)
        return result

    values = gather(np.asarray(window.values, float), np.nan)
    scale = Scale.fit(series, values)
    rebuilt = np.zeros(runs.shape, bool)
    if window.fingerprints is not None and np.ptp(window.fingerprints, axis=0).any():
        prints = gather(window.fingerprints, 0)
        previous = adjacent_columns(prints != 0)[0]
        rebuilt = (prints != 0) & (previous >= 0) & (prints != np.take_along_axis(prints, previous, 1))
    families = families_of(series)
    leaders = [series[first] for first in np.unique(families, return_index=True)[1].tolist()]
    benchmarks = number(one.benchmark for one in leaders)[families]
    methods = number((one.metric, one.timer) for one in leaders)[families]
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
        np.unique((_points(series) * len(series) + benchmarks) * len(series) + methods, return_inverse=True)[1],
    )


def _points(series: Sequence[Series]) -> Ints:
    """Equal numbers for equal params. Many series share one dict, which is then looked at once."""
    each = [one.params for one in series]
    distinct = dict(zip(map(id, each), each, strict=True))
    return number(frozenset(params.items()) for params in distinct.values())[number(map(id, each))]


def _fold(commits: Ints, usable: Flags) -> tuple[Ints, Ints]:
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
