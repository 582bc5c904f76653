"""Score the paired test on recorded timings, beside two common rules that look at one process a side.

    python -m benchmarks.replay.paired [--tries 250] [--seed 0]

A try deals one card's recorded processes to the two sides at random, those with a busy neighbour too, without saying
which they are. A slowdown multiplies the head's timings, so its size is exact and all noise is real.
"""

import argparse
from collections import defaultdict

import numpy as np

from benchmarks.replay import replay
from kernelgauge.compare.sequential import decide
from kernelgauge.detection.window import DEFAULT_MIN_EFFECT

ROUNDS = 16
BOTH_TAILS_OF_5_PERCENT = 2.1  # Student's t at 18 degrees of freedom


def sequential(base, head, families):
    """Each cell's direction, and for how many rounds it was measured. `base` and `head` are [cell, round, sample]."""
    sides = (np.log(np.median(side, -1)) for side in (base, head))
    found = decide(*sides, np.full(len(families), np.log1p(DEFAULT_MIN_EFFECT)), families)
    return found.direction, found.pairs, ~found.decided


def threshold(base, head):
    change = np.log(np.median(head[:, 0], -1) / np.median(base[:, 0], -1))
    return np.sign(change) * (np.abs(change) >= np.log1p(DEFAULT_MIN_EFFECT))


def t_test(base, head):
    """On the samples inside each process, which is all that most tools have."""
    before, after = base[:, 0], head[:, 0]
    error = np.sqrt((before.var(-1, ddof=1) + after.var(-1, ddof=1)) / before.shape[-1])
    return threshold(base, head) * (np.abs(after.mean(-1) - before.mean(-1)) > BOTH_TAILS_OF_5_PERCENT * error)


def tries(file, timer, count, rng):
    recorded = file["graph_us"] if timer == "graph" else file["do_bench_us"][..., None]
    for _ in range(count):
        dealt = recorded[rng.permutation(len(recorded))[: 2 * ROUNDS], :, rng.integers(4)].transpose(1, 0, 2)
        yield dealt[:, :ROUNDS], dealt[:, ROUNDS:]


def score(timer, count, rng):
    size = replay.MUST_FIND[timer]
    hits = defaultdict(list)
    for file in (dict(np.load(path)) for path in sorted(replay.RECORDINGS.glob("*.npz"))):
        families = np.unique([str(case).split("/")[0] for case in file["cases"]], return_inverse=True)[1]
        for base, head in tries(file, timer, count, rng):
            cell = rng.integers(len(families))
            slowed = {
                "identical code flagged": np.zeros(len(families), bool),
                f"{size:.0%} in one benchmark found": families == families[cell],
                f"{size:.0%} in one cell found": np.arange(len(families)) == cell,
            }
            for scenario, truth in slowed.items():
                slower = head * (1 + size * truth)[:, None, None]
                directions, rounds, undecided = sequential(base, slower, families)
                rules = {"kernelgauge": directions, "2% threshold": threshold(base, slower)}
                rules |= {"t-test and 2%": t_test(base, slower)} if timer == "graph" else {}
                for rule, found in rules.items():
                    hits[scenario, rule].append((found[truth] > 0).any() if truth.any() else found.any())
                hits[scenario, "cost"].append((rounds.mean(), rounds.max(), undecided.mean()))
    return hits


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tries", type=int, default=250, help="for each of the four cards")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for timer in replay.MUST_FIND:
        for (scenario, rule), found in score(timer, args.tries, np.random.default_rng(args.seed)).items():
            if rule == "cost":
                per_cell, rounds, unknown = np.mean(found, 0)
                print(f"{timer}, {scenario}: {rounds:.1f} rounds, {per_cell:.1f} a cell, {unknown:.1%} left unknown\n")
            else:
                print(f"{timer}, {scenario}: {rule} {sum(found):,} of {len(found):,}")


if __name__ == "__main__":
    main()
