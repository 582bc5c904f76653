"""Synthetic histories for the statistics, built a change at a time."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from kernelgauge.compare.comparison import compare_sides
from kernelgauge.compare.sides import Sides
from kernelgauge.detection import history as windows
from kernelgauge.detection.baseline import learn_baseline
from kernelgauge.detection.creep import LEVEL
from kernelgauge.detection.lanes import Environment, Run, Timeline
from kernelgauge.detection.thresholds import T
from kernelgauge.detection.tracker import Policy, Tracker
from kernelgauge.detection.window import Series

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
        self.hours = np.arange(runs, dtype=float)
        self.revisions = np.ones(runs, int)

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

    def only(self, rows):
        kept = History(0, self.series)
        vars(kept).update({name: array[rows] for name, array in vars(self).items() if isinstance(array, np.ndarray)})
        return kept

    def _runs(self):
        """Ids count from 1, as do those of series and commits."""
        described = zip(self.commits.tolist(), self.hours, self.cards, self.environments, self.revisions, strict=True)
        return [
            Run(row + 1, commit, 3600 * hour, f"GPU-{card}" if card else None, environment)
            for row, (commit, hour, card, triton, revision) in enumerate(described)
            for environment in [Environment.of({"triton": f"3.{triton}" if triton else None}, (), {"": revision})]
        ]

    def _stored(self):
        ids, vectors = np.arange(1, len(self.series) + 1), {}
        for row, measured in enumerate(np.isfinite(self.values)):
            arrays = self.values[row], ids, self.spread[row], self.fingerprints[row], self.tainted[row]
            vectors[row + 1] = windows.RunVector(*(array[measured] for array in arrays))
        return windows.Columns(ids, self.series, ids.tolist(), ["us"] * len(ids)), vectors

    def baseline(self):
        columns, vectors = self._stored()
        return learn_baseline(windows.lay_out(columns, self._runs(), vectors))

    def follow(self, stops):
        """The alerts that stand after each of these numbers of runs."""
        effects = {one.benchmark: one.min_effect for one in self.series}
        tracker, (columns, vectors) = Tracker([], np.empty(0, LEVEL), Policy(effects.get)), self._stored()
        runs = self._runs()
        for stop in stops:
            timeline = Timeline(runs[:stop], range(1, self.commits.max(initial=0) + 2))
            loaded = windows.Loaded(timeline.runs, vectors, columns, range(stop))
            tracker.judge(windows.History(timeline, loaded, stop, timeline.runs))
            shown = [_as_change(alert) for alert in tracker.alerts if alert.status != "dismissed"]
            yield sorted(shown, key=lambda change: (change.commit, change.benchmark))

    def changes(self, stop=None):
        """After the fewest windows that cover the runs."""
        stop = len(self.values) if stop is None else stop
        return list(self.follow([*range(T.depth, stop, T.depth - 2 * T.edge), stop]))[-1]

    def alerts(self, stop=None):
        return outline(self.changes(stop))

    def ever(self, start=1):
        """Every alert that is shown after any run."""
        return {alert for shown in self.follow(range(start, len(self.values) + 1)) for alert in outline(shown)}

    def compare(self, past, head, base=None, **options):
        """The items of some rows against others, by series."""
        (columns, vectors), runs = self._stored(), self._runs()
        earlier, later = ([runs[row] for row in np.arange(len(runs))[rows]] for rows in (past, head))
        base = max((run.commit for run in earlier), default=0) if base is None else base
        shas = list(map(str, range(len(runs) + self.commits.max())))
        sides = Sides("GPU", columns, vectors, [], Timeline(earlier, ()).runs, base, later, shas)
        return sorted(compare_sides(replace(sides, **options)), key=lambda item: item.series_id)


def _as_change(alert):
    """With positions and rows in place of ids."""

    def position(commit_id):
        return commit_id and commit_id - 1

    cells = [
        SimpleNamespace(
            **cell._asdict(),
            series=cell.series_id - 1,
            base_run=cell.base_run_id - 1,
            run=cell.run_id - 1,
            interval=None if cell.low is None else (cell.low, cell.high),
            recovered_commit=position(cell.recovered_commit_id),
        )
        for cell in alert.cells
    ]
    commits = {name: position(getattr(alert, f"{name}_id")) for name in ("commit", "base_commit", "recovered_commit")}
    facts = {name: getattr(alert, name) for name in ("benchmark", "kind", "status", "cause", "drift")}
    return SimpleNamespace(**facts, **commits, cells=cells)


def outline(changes):
    return [(change.commit, change.benchmark, change.kind, change.status) for change in changes]


def confirmed(alerts):
    return {alert for alert in alerts if alert[3] in ("confirmed", "recovered")}
