"""Short made-up histories, each with one thing that the replay's recordings lack.

    python -m benchmarks.lives.mishaps [--seeds 6]

A regression counts if it is confirmed on its commit within three further runs. Any other confirmed one is false.
"""

import argparse
import itertools
from collections import Counter

import numpy as np

from benchmarks.replay import in_memory
from benchmarks.replay.replay import CONFIRM_WITHIN
from kernelgauge.detection.history import Columns, RunVector
from kernelgauge.detection.lanes import Run
from kernelgauge.detection.window import Series

BENCHMARKS = ("norm", "rope", "silu", "gemm")
SERIES = [
    Series(name, {"rows": 4**size}, provider)
    for name, provider, size in itertools.product(BENCHMARKS, ("triton", "torch"), range(4))
]
NORM, NORM_TRITON = slice(8), slice(4)
MISHAPS = (
    *("new card", "slow host", "slow benchmark", "interrupted"),
    *("two in a row", "rebuilt", "early", "three at once", "exact", "faint"),
)


def build(mishap, seed):
    """The columns, runs and vectors, and the commit and benchmark of each regression."""
    rng = np.random.default_rng([seed, MISHAPS.index(mishap)])
    at, noise = 3 if mishap == "early" else int(rng.integers(10, 14)), rng.choice([0.002, 0.005, 0.01])
    shape, spell = (at + 7, len(SERIES)), slice(at, at + int(rng.integers(2, 4)))
    values, spreads = rng.normal(1, noise, shape), np.full(shape, noise)
    fingerprints, regressions = np.zeros(shape, np.int32), []
    if mishap == "new card":
        values[at:] *= rng.normal(1.02, 0.005, len(SERIES))
    elif mishap == "slow host":
        values[spell] *= rng.uniform(1.05, 1.2)
    elif mishap == "slow benchmark":  # a neighbour was busy just while its providers ran
        values[spell, NORM] *= rng.uniform(1.05, 1.2)
    elif mishap == "interrupted":
        values[spell, NORM_TRITON] *= rng.normal(1.1, noise, 4)
        spreads[spell, NORM_TRITON] *= 8
    elif mishap == "rebuilt":
        values[at:, 0] *= 1 + max(4 * noise, 0.025)
        fingerprints[:], fingerprints[at:, 0], regressions = 1, 2, [(at, "norm")]
    elif mishap == "exact":  # as memory is
        at, spreads[:], values[:] = at - 6, np.nan, 1
        values[at:, 0], regressions = 1.03, [(at, "norm")]
    elif mishap == "faint":  # in no cell alone
        values, spreads[:], regressions = rng.normal(1, 0.015, shape), 0.015, [(at, "norm")]
        values[at:, NORM] *= 1.035
    elif mishap == "three at once":  # a commit to code that they share
        regressions = [(at, name) for name in BENCHMARKS[:3]]
    else:
        regressions = [(at, "norm"), (at + 1, "norm")][: 1 + (mishap == "two in a row")]
    for commit, name in regressions if mishap not in ("rebuilt", "exact", "faint") else ():
        values[commit:, [one.benchmark == name and one.provider == "triton" for one in SERIES]] *= 1.1

    ids = np.arange(1, len(SERIES) + 1, dtype=np.int32)
    runs = [Run(n + 1, n, 3600.0 * n, "new" if mishap == "new card" and n >= at else "old") for n in range(shape[0])]
    vectors = {n + 1: RunVector(values[n], ids, spreads[n], fingerprints[n], ids < 0) for n in range(shape[0])}
    return (Columns(ids, SERIES, ids.tolist(), ["us"] * len(ids)), runs, vectors), regressions


def score(mishap, seed):
    history, regressions = build(mishap, seed)
    confirmed = {}
    for run, tracker in enumerate(in_memory.follow(*history)):
        for alert in tracker.alerts:
            if alert.kind == "regression" and alert.status == "confirmed":
                confirmed.setdefault((alert.commit_id - 1, alert.benchmark), run)
    found = sum(confirmed.get(key, np.inf) <= key[0] + CONFIRM_WITHIN for key in regressions)
    return Counter(regressions=len(regressions), found=found, false=len(confirmed.keys() - regressions))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=6)
    seeds = range(parser.parse_args().seeds)
    for mishap in MISHAPS:
        total = sum((score(mishap, seed) for seed in seeds), Counter())
        print(f"{mishap}: {total['found']} of {total['regressions']} confirmed in time, {total['false']} false")


if __name__ == "__main__":
    main()
