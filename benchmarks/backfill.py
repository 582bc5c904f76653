"""Counts the commits that a backfill measures, and scores the alerts that the server's own functions make of its runs.

    python -m benchmarks.backfill [--commits 200] [--tries 40] [--first-seed 0] [--timer graph] [--scenario NAME]

Each run is a recorded process of one H100, with a busy neighbour in every 14th, and a change multiplies a slice of one
benchmark. With `--timer exact` there is one cell and no noise. The tries spread the change evenly over the range. The
peer, `git bisect run`, sees the same runs, and calls a commit bad if the worst cell is halfway to the newest commit's.
"""

import argparse
import itertools
import math
import statistics
from datetime import datetime, timedelta, timezone

import numpy as np

from benchmarks.lives.in_process import project
from benchmarks.replay.replay import RECORDINGS, sha
from kernelgauge.document.parsing import validate_document
from kernelgauge_runners.backfill.search import Search

SIZES = {"exact": 1.05, "graph": 1.05, "do_bench": 1.25}
START = datetime(2026, 1, 1, tzinfo=timezone.utc)

# Each gives the changes, as (position, the benchmark's number, the size's power), and the commits that do not build.
SCENARIOS = {
    "one change": lambda at, last: ([(at, 0, 1)], ()),
    "no change": lambda at, last: ([], ()),
    "fixed later": lambda at, last: ([(start := math.ceil(at * 0.8), 0, 1), (start + last // 6, 0, -1)], ()),
    "three changes": lambda at, last: (
        [(at, 0, 1), ((at + last // 3) % last + 1, 0, 1), (at % last + 1, 1, -1)],
        (),
    ),
    "a fifth is broken": lambda at, last: (
        [(at, 0, 1)],
        range(at + 2, at + 2 + last // 5) if at < last * 0.7 else range(at - 3 - last // 5, at - 3),
    ),
}


class Timings:
    """Makes the runs of a history with planted changes."""

    def __init__(self, timer, seed, changes):
        self._rng, self._changes, self._size = np.random.default_rng(seed), changes, SIZES[timer]
        self._numbers = itertools.count()
        if timer == "exact":
            self.cases, self._recorded = [("norm", 512, 1), ("rope", 512, 1)], np.full((1, 2, 1), 100.0)
        else:
            file = np.load(RECORDINGS / "h100-1.npz")
            self.cases = [(name, int(b), int(d)) for name, b, d in (str(case).split("/") for case in file["cases"])]
            self._recorded = (file["graph_us"] if timer == "graph" else file["do_bench_us"][..., None])[:, :, 0]
        self.names = list(self._rng.permutation(sorted({name for name, _, _ in self.cases})))

    def samples(self, position):
        powers = [
            sum(power for at, n, power in self._changes if at <= position and self.names[n] == name and batch >= 256)
            for name, batch, _ in self.cases
        ]
        return self._rng.choice(self._recorded).astype(float) * self._size ** np.array(powers, float)[:, None]

    def run(self, position):
        number = next(self._numbers)
        return {
            "schema": 1,
            "id": f"run-{number}",
            "imported": True,
            "measured_at": (START + timedelta(days=30, minutes=number)).isoformat(),
            "commit": {
                "sha": sha(position),
                "ancestors": [sha(earlier) for earlier in range(position - 1, -2, -1)],
                "parents": [sha(position - 1)],
                "committed_at": (START + timedelta(hours=position)).isoformat(),
            },
            "device": {"name": "H100", "uuid": "GPU-1"},
            "results": [
                {"benchmark": name, "params": {"batch": batch, "dim": dim}, "unit": "us", "samples": samples}
                for (name, batch, dim), samples in zip(self.cases, self.samples(position).tolist(), strict=True)
            ],
        }


def backfill(last, timings, broken=()):
    """The finished search, and each confirmed step's benchmark and commit. That is None if the alert names a range."""
    search, runs = Search(last), []
    while step := search.next_step():
        documents = [] if step.position in broken else [timings.run(step.position)]
        search.add(step.position, list(map(validate_document, documents)))
        runs += documents
    checked = search.checked_runs()
    with project() as served:
        served.store(*(run for run in runs if run["id"] in checked))
        alerts = [alert for alert in served.alerts() if alert.status in ("confirmed", "recovered")]
    named = {(alert.benchmark, alert.commit if len(alert.candidates) == 1 else None) for alert in alerts}
    return search, named | {(alert.benchmark, alert.recovered_commit) for alert in alerts if alert.recovered_commit}


def git_bisect(last, timings, broken):
    """The one step that the peer names, if the two ends differ by 2%."""
    old, new = (np.median(timings.samples(end), 1) for end in (0, last))
    worst, good, bad = int(np.argmax(new / old)), 0, last
    if new[worst] < 1.02 * old[worst]:
        return set()
    while left := [position for position in range(good + 1, bad) if position not in broken]:
        middle = left[len(left) // 2]
        is_bad = np.median(timings.samples(middle)[worst]) > math.sqrt(old[worst] * new[worst])
        good, bad = (good, middle) if is_bad else (middle, bad)
    return {(timings.cases[worst][0], sha(bad))}


def score(scenario, last, tries, first_seed, timer):
    commits, runs, planted, found, wrong, peer_found, peer_wrong = [], [], 0, 0, 0, 0, 0
    for seed, at in enumerate(np.linspace(1, last, min(tries, last)).round().astype(int).tolist(), first_seed):
        changes, broken = SCENARIOS[scenario](at, last)
        timings = Timings(timer, seed, changes)
        truth = {(timings.names[number], sha(position)) for position, number, _ in changes}
        search, named = backfill(last, timings, broken)
        peer = git_bisect(last, timings, broken)
        commits.append(len(search.measured))
        runs.append(sum(search.tries[position] for position in search.measured))
        planted, found, wrong = planted + len(truth), found + len(truth & named), wrong + len(named - truth)
        peer_found, peer_wrong = peer_found + len(truth & peer), peer_wrong + len(peer - truth)
    counts = (f"{statistics.median(some):g}, {max(some)}" for some in (commits, runs))
    return [last, timer, scenario, planted, found, wrong, *counts, peer_found, peer_wrong]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--commits", type=int, default=200)
    parser.add_argument("--tries", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--timer", choices=SIZES, default="graph")
    parser.add_argument("--scenario", choices=SCENARIOS, action="append")
    arguments = parser.parse_args()
    print("range | timer | scenario | changes | found | wrong | commits: median, most | runs | peer: found | wrong")
    for scenario in arguments.scenario or SCENARIOS:
        print(
            *score(scenario, arguments.commits, arguments.tries, arguments.first_seed, arguments.timer),
            sep=" | ",
            flush=True,
        )


if __name__ == "__main__":
    main()
