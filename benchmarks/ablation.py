"""Switch each mechanism of the detector off in turn, and score what is left.

    python -m benchmarks.ablation [RUNS.jsonl...] [--seeds 4] [--lives 5] [--only NAME] [--jobs 2]

The scores are those of the replay, of the real histories given, and of generated lives. A mechanism without which no
score gets worse has no place in the detector.
"""

import argparse
import itertools
import math
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import numpy as np

from benchmarks.lives import histories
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
    "nothing": ExitStack,
    "lanes": replaced("lanes.assign_lanes", lambda runs: [0] * len(runs)),
    "card offsets": replaced("baseline.card_offsets", lambda *_, **__: {}),
    "doubt of a new card": replaced("detector._only_new_cards", no_move),
    "disturbed runs": thresholds(disturbed_share=math.inf),
    "lean of a disturbed run": thresholds(lean_doubt=NEVER),
    "dating beside a disturbed run": replaced("events.redated", lambda posterior, *_: posterior),
    "scattered samples": thresholds(scattered_times=NEVER),
    "jumps of every provider": replaced("grid._points", lambda series: np.arange(len(series))),
    "moves of many benchmarks": replaced("detector._shared", no_move),
    "two modes": thresholds(flipping_visits=NEVER),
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
    "a sure commit": thresholds(sure_log_odds=0),
    "late confirmation": thresholds(late_certainty=2),
    "confirmation with a range": thresholds(plain_sigmas=NEVER),
    "plain steps": thresholds(plain_size=NEVER),
    "creep": thresholds(creep_effects=NEVER),
}


def replayed(timer, seeds):
    total = Counter()
    for gpu, seed in itertools.product(("h100", "h200"), range(FIRST_SEED, FIRST_SEED + seeds)):
        history = replay.build_history(gpu, timer, seed)
        shown = list(score.detector_alerts(history, True, []))
        total.update(score.score(history, shown))
        confirmed = {(commit, name) for alerts in shown for commit, name, is_confirmed in alerts if is_confirmed}
        total["ever"] += sum(history.changes.get(key, 0) > 0 for key in confirmed)
    names = ("raised_at_once", "confirmed_in_time", "ever", "false_raised", "false_confirmed")
    return " / ".join(str(total[name]) for name in names)


def row(name, args):
    with MECHANISMS[name]():
        replays = [replayed(timer, args.seeds) for timer in replay.MUST_FIND]
        real = sum(map(histories.score, args.histories), Counter())
        lived = [Living(seed).live(alerts_only=True) for seed in range(args.lives)]
    false = sum(counts["false"] for counts, _ in lived)
    lives = f"{sum(len(breaches) for _, breaches in lived) - false} / {false}"
    return f"| {name} | {' | '.join(replays)} | {real['found']} / {real['stale']} / {real['confirmed']} | {lives} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("histories", nargs="*", help="run documents, as `kernelgauge import --output` writes them")
    parser.add_argument("--seeds", type=int, default=4, help="of the replay")
    parser.add_argument("--lives", type=int, default=5)
    parser.add_argument("--only", nargs="+", default=list(MECHANISMS), choices=list(MECHANISMS))
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    print("Replay: raised at once / confirmed in time / true ones ever confirmed / false raised / false confirmed")
    print("Histories: plain steps found / stale / confirmed. Lives: breaches / false confirmed\n")
    print("| switched off | `graph` | `do_bench` | histories | lives |\n|---|---|---|---|---|")
    with ProcessPoolExecutor(args.jobs) as pool:
        for line in pool.map(partial(row, args=args), args.only):
            print(line, flush=True)


if __name__ == "__main__":
    main()
