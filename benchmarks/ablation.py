"""Switch each mechanism of the detector off in turn, and score what is left.

    python -m benchmarks.ablation [RUNS.jsonl...] [--seeds 3] [--lives 4] [--only NAME...] [--every-score] [--jobs 2]

The scores are those of the mishaps, the replay, the real histories given, and generated lives. Each is a count of what
is right and a count of what is wrong. They are tried in that order until one is worse on balance, where a wrong counts
as much as a right. A mechanism without which none is has no place in the detector.
"""

import argparse
import itertools
import math
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest.mock import patch

import numpy as np

from benchmarks.lives import histories, mishaps
from benchmarks.lives.properties import Living
from benchmarks.replay import replay, score
from kernelgauge.detection.thresholds import T

FIRST_SEED = 2000
NEVER = 10**6


def thresholds(**values):
    return lambda: patch.dict(vars(T), values)


def replaced(name, function):
    return lambda: patch(f"kernelgauge.detection.{name}", function)


def no_move(_baseline, moves, *_):
    return np.zeros(len(moves.series), bool)


MECHANISMS = {
    "lanes": replaced("lanes.assign_lanes", lambda runs: [0] * len(runs)),
    "card offsets": replaced("baseline.card_offsets", lambda *_, **__: {}),
    "doubt of a new card": replaced("detector._only_new_cards", no_move),
    "disturbed runs": thresholds(disturbed_share=math.inf),
    "skew of a disturbed run": thresholds(skew_doubt=NEVER),
    "dating beside a disturbed run": replaced("events.redated", lambda posterior, *_: posterior),
    "scattered samples": thresholds(scattered_times=NEVER),
    "jumps of every provider": replaced("window._points", lambda series: np.arange(len(series))),
    "moves of many benchmarks": replaced("detector._shared", no_move),
    "two modes": thresholds(flipping_visits=NEVER),
    "doubt of a young series": thresholds(young_runs=0),
    "slices": thresholds(smallest_slice=NEVER),
    "clipping within a slice": thresholds(clip_effects=NEVER),
    "stairs": thresholds(stair_sigmas=NEVER),
    "local noise": thresholds(local_dof=NEVER),
    "hints of the noise": thresholds(prior_dof=0),
    "headroom of the noise floor": thresholds(most_headroom=1),
    "crowding": thresholds(crowding_power=0),
    "fingerprints": thresholds(rebuilt_odds=1),
    "a third run amid outliers": thresholds(confirm_runs_amid_outliers=2),
    "a step against a line": replaced("steps._line", lambda values, _: values + NEVER),
    "a sure commit": thresholds(sure_certainty=2),
    "late confirmation": thresholds(late_certainty=2),
    "confirmation with a range": thresholds(plain_sigmas=NEVER),
    "plain steps": thresholds(plain_size=NEVER),
    "slight gains": replaced("findings._gives_back", lambda *_: False),
    "creep": thresholds(creep_effects=NEVER),
}


def on_mishaps(_args):
    total = sum(itertools.starmap(mishaps.score, itertools.product(mishaps.MISHAPS, range(6))), Counter())
    return total["found"], total["false"]


def on_replay(timer, args):
    """Right: raised at once, and confirmed in time. Wrong: falsely confirmed, and a tenth for each falsely raised."""
    total = Counter()
    for gpu, seed in itertools.product(("h100", "h200"), range(FIRST_SEED, FIRST_SEED + args.seeds)):
        history = replay.build_history(gpu, timer, seed)
        total.update(score.score(history, score.detector_alerts(history, True, [])))
    return total["raised_at_once"] + total["confirmed_in_time"], total["false_confirmed"] + total["false_raised"] / 10


def on_histories(args):
    """Wrong: stale alerts, and a tenth for each confirmed one, as nobody knows which of those are false."""
    total = sum(map(histories.score, args.histories), Counter())
    return total["found"], total["stale"] + total["confirmed"] / 10


def on_lives(args):
    lived = [Living(seed).live(alerts_only=True) for seed in range(args.lives)]
    return sum(counts["planted"] for counts, _ in lived), sum(len(breaches) for _, breaches in lived)


SCORES = {
    "mishaps": on_mishaps,
    **{f"`{timer}`": partial(on_replay, timer) for timer in replay.MUST_FIND},
    "histories": on_histories,
    "lives": on_lives,
}


def row(name, args, usual):
    cells, is_worse = [], False
    with MECHANISMS[name]():
        for scorer, (usually_right, usually_wrong) in zip(SCORES.values(), usual, strict=True):
            if is_worse and not args.every_score:
                cells.append("")
                continue
            right, wrong = scorer(args)
            worse = round(right - wrong - usually_right + usually_wrong, 1) < 0
            is_worse |= worse
            cells.append(f"**{right} / {wrong:g}**" if worse else f"{right} / {wrong:g}")
    return f"| {name} | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("histories", nargs="*", help="run documents, as `kernelgauge import --output` writes them")
    parser.add_argument("--seeds", type=int, default=3, help="of the replay")
    parser.add_argument("--lives", type=int, default=4)
    parser.add_argument("--only", nargs="+", default=list(MECHANISMS), choices=list(MECHANISMS))
    parser.add_argument("--every-score", action="store_true")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    usual = [scorer(args) for scorer in SCORES.values()]
    print(f"| switched off | {' | '.join(SCORES)} |\n{'|---' * (len(SCORES) + 1)}|")
    print(f"| nothing | {' | '.join(f'{right} / {wrong:g}' for right, wrong in usual)} |", flush=True)
    with ProcessPoolExecutor(args.jobs) as pool:
        for line in pool.map(partial(row, args=args, usual=usual), args.only):
            print(line, flush=True)


if __name__ == "__main__":
    main()
