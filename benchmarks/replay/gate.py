"""Score the CI gate on replay.py's histories, beside the plain comparison and the usual threshold rule.

    python benchmarks/replay/gate.py [--seeds 10] [--first-seed 0] [--history 24]

Each commit is judged as a pull request against the commits before it, by the function that the server calls.
"""

import argparse
import itertools
from collections import Counter, defaultdict

import numpy as np
import replay

from kernelgauge.comparing.items import Evidence, Labels
from kernelgauge.detection import Series, Window, compare_with_history, relative_spread
from kernelgauge.gating.judging import judge_gpu
from kernelgauge.gating.verdict import Gate

THRESHOLD = 1.05
EVERYWHERE = 1.05  # the recordings have no commit that slows all benchmarks, so every fifth clean run is also scaled


class Judges:
    def __init__(self, history, length):
        self.series = [Series(name, {"batch": batch, "dim": dim}, "triton") for name, batch, dim in history.cases]
        self.values = np.median(history.samples, -1)
        self.spread = np.array([list(map(relative_spread, run)) for run in history.samples.tolist()])
        self.cards = np.unique(history.cards, return_inverse=True)[1] + 1
        count = len(self.series)
        self.labels = Labels(history.gpu, range(count), ["us"] * count, [None] * count, [True] * count)
        self.length = length

    def window(self, rows, factor=1.0):
        truncated = len(rows) > 1 and rows[0] > 0
        return Window(
            self.series,
            rows,
            factor * self.values[rows],
            None,
            self.spread[rows],
            cards=self.cards[rows],
            truncated=truncated,
        )

    def __call__(self, commit, factor=1.0):
        """The benchmarks with each outcome."""
        past = self.window(np.arange(max(commit - self.length, 0), commit))
        head = self.window(np.array([commit]), factor)
        _, findings, gaps = judge_gpu(Evidence(self.labels, past, commit - 1, head))
        plain = np.array(compare_with_history(past, commit - 1, head).verdicts) == "regressed"
        slower = factor * self.values[commit] > THRESHOLD * self.values[commit - 1]
        no_answer = Gate(commit=str(commit), findings=findings, gaps=gaps).verdict == "no answer"
        blocked = {one.benchmark for one in findings if one.standing == "blocks"}
        return {
            "gate fails": blocked,
            "no answer": self.benchmarks(itertools.repeat(no_answer)),
            "unconfirmed": {one.benchmark for one in findings if one.standing == "stray"} - blocked,
            "comparison fails": self.benchmarks(plain),
            "5% rule fails": self.benchmarks(slower),
        }

    def benchmarks(self, flags):
        return {one.benchmark for one in itertools.compress(self.series, flags)}


def score(history, length, totals):
    judges = Judges(history, length)
    for commit in range(replay.QUIET_START, len(history.samples)):
        changes = {name: size for (at, name), size in history.changes.items() if at == commit}
        wanted = {name for name, size in changes.items() if size >= replay.MUST_FIND[history.timer]}
        if not wanted and any(size > 0 for size in changes.values()):
            continue  # too small to count either way
        case = f"{'slower' if wanted else 'clean'}, {'busy neighbour' if history.disturbed[commit] else 'quiet card'}"
        trials = [(case, 1.0)]
        if not changes and not history.disturbed[commit] and commit % 5 == 0:
            trials.append(("all 5% slower, quiet card", EVERYWHERE))
        for case, factor in trials:
            outcomes = judges(commit, factor).items()
            totals[case].update(
                {name: int(bool(hit & wanted if wanted else hit)) for name, hit in outcomes}, requests=1
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gpu", nargs="+", default=["h100", "h200"])
    parser.add_argument("--timer", nargs="+", default=list(replay.MUST_FIND), choices=list(replay.MUST_FIND))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--history", type=int, default=24, help="measured commits before each; the server loads 24")
    args = parser.parse_args()
    for timer in args.timer:
        totals = defaultdict(Counter)
        for gpu, seed in itertools.product(args.gpu, range(args.first_seed, args.first_seed + args.seeds)):
            score(replay.build_history(gpu, timer, seed), args.history, totals)
        for case, total in sorted(totals.items()):
            count = total.pop("requests")
            shares = ", ".join(f"{name} {hits / count:.1%}" for name, hits in total.items())
            print(f"{timer:9}{case:27}{count:5}  {shares}", flush=True)


if __name__ == "__main__":
    main()
