"""Score the CI gate on replay.py's histories, beside the usual threshold rule.

    python -m benchmarks.replay.gate [--seeds 10] [--first-seed 0] [--history 24]

Each commit is judged as a pull request against the commits before it, by the function that the server calls.
"""

import argparse
import itertools
from collections import Counter, defaultdict
from dataclasses import replace

from benchmarks.replay import in_memory, replay
from kernelgauge.compare.comparison import compare_sides
from kernelgauge.compare.gate import Gate, judge_items
from kernelgauge.compare.sides import Sides

THRESHOLD = 1.05
EVERYWHERE = 1.05  # the recordings have no commit that slows all benchmarks, so every fifth clean run is also scaled


class Judges:
    def __init__(self, history, length):
        self.columns, self.runs, self.vectors = in_memory.recorded(history)
        self.gpu, self.length = history.gpu, length

    def __call__(self, commit, factor=1.0):
        """The benchmarks with each outcome."""
        base, head = (self.vectors[run.id] for run in self.runs[commit - 1 : commit + 1])
        head = replace(head, values=factor * head.values)
        past, vectors = self.runs[max(commit - self.length, 0) : commit], {**self.vectors, self.runs[commit].id: head}
        sides = Sides(self.gpu, self.columns, vectors, [], past, commit - 1, [self.runs[commit]], exact=commit - 1)
        findings, gaps = judge_items(self.gpu, compare_sides(sides))
        no_answer = Gate(commit=str(commit), findings=findings, gaps=gaps).verdict == "no answer"
        blocked = {one.benchmark for one in findings if one.standing == "blocks"}
        return {
            "gate fails": blocked,
            "no answer": self.benchmarks(itertools.repeat(no_answer)),
            "unconfirmed": {one.benchmark for one in findings if one.standing == "stray"} - blocked,
            "5% rule fails": self.benchmarks(head.values > THRESHOLD * base.values),
        }

    def benchmarks(self, flags):
        return {one.benchmark for one in itertools.compress(self.columns.series, flags)}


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
