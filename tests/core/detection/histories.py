"""Synthetic histories for the statistics, built a change at a time."""

from dataclasses import replace

import numpy as np

from kernelgauge.detection import WINDOW_COMMITS, Series, Window, detect

BATCHES = (1, 4, 16, 64, 256, 1024)
DIMS = (1024, 4096, 8192)
BENCHMARKS = ("norm", "rope", "silu", "softmax")


def matrix(benchmarks=BENCHMARKS, providers=("triton",), **traits):
    return [
        Series(benchmark, {"batch": batch, "dim": dim}, provider, **traits)
        for benchmark in benchmarks
        for provider in providers
        for dim in DIMS
        for batch in BATCHES
    ]


class History:
    """Runs with independent noise around 100, one a commit unless `commits` says otherwise."""

    def __init__(self, runs, series=None, *, noise=0.003, spread=0.006, seed=0, commits=None):
        self.series = matrix() if series is None else series
        self.random = np.random.default_rng(seed)
        shape = runs, len(self.series)
        self.commits = np.arange(runs) if commits is None else np.array(commits)
        self.values = 100 * np.exp(noise * self.random.standard_normal(shape))
        self.spread = np.full(shape, np.nan if spread is None else spread)
        self.tainted = np.zeros(shape, bool)
        self.fingerprints = np.zeros(shape, int)
        self.cards = np.zeros(runs, int)
        self.environments = np.zeros(runs, int)

    def cells(self, benchmark=None, provider=None, **params):
        """A mask of series. A param may be a value or a collection of them."""
        return np.array(
            [
                benchmark in (None, one.benchmark)
                and provider in (None, one.provider)
                and all(one.params[axis] in np.atleast_1d(wanted) for axis, wanted in params.items())
                for one in self.series
            ]
        )

    def scale(self, runs, factor, benchmark=None, **where):
        """`runs` is the first run of a lasting change, or any index of runs."""
        rows = np.arange(len(self.values))[slice(runs, None) if isinstance(runs, int) else runs]
        self.values[np.ix_(rows, self.cells(benchmark, **where))] *= factor
        return self

    def window(self, stop=None, start=None):
        """What the server would pass after `stop` runs."""
        stop = len(self.values) if stop is None else stop
        start = max(stop - WINDOW_COMMITS, 0) if start is None else start
        return replace(self.rows(slice(start, stop)), truncated=start > 0)

    def rows(self, rows):
        arrays = self.commits, self.values, self.tainted, self.spread, self.fingerprints, self.cards, self.environments
        return Window(self.series, *(array[rows] for array in arrays))

    def changes(self, stop=None):
        return [change for change in detect(self.window(stop)).changes if change.status != "dismissed"]

    def alerts(self, stop=None):
        return [(change.commit, change.benchmark, change.kind, change.status) for change in self.changes(stop)]

    def ever(self, start=1):
        """Every alert that is shown after any run."""
        return {alert for stop in range(start, len(self.values) + 1) for alert in self.alerts(stop)}


def confirmed(alerts):
    return {alert for alert in alerts if alert[3] in ("confirmed", "recovered")}
