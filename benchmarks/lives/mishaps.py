"""Short made-up histories, each with one thing that the replay's recordings lack.

    python -m benchmarks.lives.mishaps [--seeds 6]

A regression counts if it is confirmed on its commit within three further runs, or as soon as a backlog has arrived.
Any other confirmed one is false.
"""

import argparse
import itertools
from collections import Counter

import numpy as np

from benchmarks.replay import in_memory
from benchmarks.replay.replay import CONFIRM_WITHIN
from kernelgauge.detection.history import Columns, RunVector
from kernelgauge.detection.lanes import Environment, Run
from kernelgauge.detection.window import Series

BENCHMARKS = ("norm", "rope", "silu", "gemm")
SERIES = [
    Series(name, {"rows": 4**size}, provider)
    for name, provider, size in itertools.product(BENCHMARKS, ("triton", "torch"), range(4))
]
NORM, NORM_TRITON = slice(8), slice(4)


class Story:
    """Quiet runs, one for each commit. A mishap changes them from the commit `at` on."""

    def __init__(self, rng, at):
        self.rng, self.at, self.noise = rng, at, rng.choice([0.002, 0.005, 0.01])
        shape, self.spell = (at + 7, len(SERIES)), slice(at, at + int(rng.integers(2, 4)))
        self.values, self.spreads = rng.normal(1, self.noise, shape), np.full(shape, self.noise)
        self.fingerprints = np.zeros(shape, np.int32)
        self.runs = [Run(n + 1, n, 3600.0 * n, "old") for n in range(shape[0])]
        self.regressions, self.backlog = [], 0  # the runs that arrive together with the one after them

    def slow_down(self, commit, factor=1.1, name="norm", cells=None):
        cells = [one.benchmark == name and one.provider == "triton" for one in SERIES] if cells is None else cells
        self.values[commit:, cells] *= factor
        self.regressions.append((commit, name))

    def history(self):
        ids = np.arange(1, len(SERIES) + 1, dtype=np.int32)
        rows = zip(self.values, self.spreads, self.fingerprints, strict=True)
        vectors = {n: RunVector(values, ids, *rest, ids < 0) for n, (values, *rest) in enumerate(rows, 1)}
        return Columns(ids, SERIES, ids.tolist(), ["us"] * len(ids)), self.runs, vectors


def new_card(story):
    story.values[story.at :] *= story.rng.normal(1.02, 0.005, len(SERIES))
    story.runs[story.at :] = [run._replace(card="new") for run in story.runs[story.at :]]


def slow_host(story):
    story.values[story.spell] *= story.rng.uniform(1.05, 1.2)


def slow_benchmark(story):
    """A neighbour was busy just while its providers ran."""
    story.values[story.spell, NORM] *= story.rng.uniform(1.05, 1.2)


def interrupted(story):
    story.values[story.spell, NORM_TRITON] *= story.rng.normal(1.1, story.noise, 4)
    story.spreads[story.spell, NORM_TRITON] *= 8


def two_in_a_row(story):
    story.slow_down(story.at)
    story.slow_down(story.at + 1)


def rebuilt(story):
    story.slow_down(story.at, 1 + max(4 * story.noise, 0.025), cells=0)
    story.fingerprints[:], story.fingerprints[story.at :, 0] = 1, 2


def early(story):
    story.slow_down(3)


def three_at_once(story):
    """A commit to code that they share."""
    for name in BENCHMARKS[:3]:
        story.slow_down(story.at, name=name)


def exact(story):
    """As memory is."""
    story.values[:], story.spreads[:] = 1, np.nan
    story.slow_down(story.at - 6, 1.03, cells=0)


def faint(story):
    """In no cell alone."""
    story.values[:], story.spreads[:] = story.rng.normal(1, 0.015, story.values.shape), 0.015
    story.slow_down(story.at, 1.035, cells=NORM)


def backlog(story):
    """As from a spool, or an import."""
    story.slow_down(story.at - 2, 1.035)
    story.backlog = len(story.runs) - 1


def two_toolchains(story):
    """They take turns, and one is slower throughout."""
    toolchains = [Environment.of({"triton": version}, (), {}) for version in ("3.6.0", "3.7.0")]
    story.runs = [run._replace(environment=toolchains[run.commit % 2], commit=run.commit // 2) for run in story.runs]
    story.values[1::2] *= 1.15
    first = story.at // 2 * 2
    story.values[first::2, NORM_TRITON] *= 1.15
    story.regressions.append((first // 2, "norm"))


def reverted(story):
    """A regression had made other shapes a little faster, and its revert ends that too."""
    story.values[story.at - 4 : story.at + 1, :4] *= [1.2, 1.2, 0.98, 0.98]
    story.regressions.append((story.at - 4, "norm"))


def second_mode(story):
    """An autotuner first makes its other choice when the series is still young."""
    story.values[story.spell.start - 6 : story.spell.stop - 6, 0] *= 1.2


MISHAPS = (
    *(new_card, slow_host, slow_benchmark, interrupted, two_in_a_row, rebuilt, early, three_at_once),
    *(exact, faint, backlog, two_toolchains, reverted, second_mode),
)


def score(mishap, seed):
    rng = np.random.default_rng([seed, MISHAPS.index(mishap)])
    mishap(story := Story(rng, int(rng.integers(10, 14))))
    confirmed = {}
    for run, tracker in zip(
        story.runs[story.backlog :], in_memory.follow(*story.history(), story.backlog), strict=True
    ):
        for alert in tracker.alerts:
            if alert.kind == "regression" and alert.status == "confirmed":
                confirmed.setdefault((alert.commit_id - 1, alert.benchmark), run.commit)
    wanted = story.regressions
    found = sum(confirmed.get(key, np.inf) <= max(key[0] + CONFIRM_WITHIN, story.backlog) for key in wanted)
    return Counter(regressions=len(wanted), found=found, false=len(confirmed.keys() - wanted))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=6)
    seeds = range(parser.parse_args().seeds)
    for mishap in MISHAPS:
        total = sum((score(mishap, seed) for seed in seeds), Counter())
        found = f"{total['found']} of {total['regressions']} confirmed in time"
        print(f"{mishap.__name__.replace('_', ' ')}: {found}, {total['false']} false")


if __name__ == "__main__":
    main()
