"""Score the detector on replay.py's histories without a server, beside the usual threshold rule.

    python -m benchmarks.replay.score [--seeds 10] [--first-seed 0] [--cards pool|one|unnamed] [--copies 93]

Like the server, it analyses the newest window after every run, and an alert counts from when it is first seen.
"""

import argparse
import itertools
import shutil
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.replay import in_memory, replay
from kernelgauge.detection.thresholds import T

THRESHOLD = 1.05


def histories(gpu, timer, seed, cards):
    if cards != "one":
        yield replay.build_history(gpu, timer, seed)
        return
    for path in sorted(replay.RECORDINGS.glob(f"{gpu}-*.npz")):
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(path, folder)
            yield replay.build_history(gpu, timer, seed, Path(folder))


def with_quiet_copies(history, gpu, copies, seed):
    """A larger suite: more benchmarks that never change, each from other processes of the same card and condition."""
    rng = np.random.default_rng(seed)
    files = {str(file["card"]): dict(file) for file in map(np.load, sorted(replay.RECORDINGS.glob(f"{gpu}-*.npz")))}
    cases, samples = list(history.cases), [history.samples]
    for copy in range(1, copies):
        variant = rng.integers(4)
        drawn = np.empty_like(history.samples)
        for (card, file), disturbed in itertools.product(files.items(), (False, True)):
            recorded = file["graph_us"] if history.timer == "graph" else file["do_bench_us"][..., None]
            commits = np.flatnonzero((np.array(history.cards) == card) & (np.array(history.disturbed) == disturbed))
            processes = rng.permutation(np.flatnonzero(file["disturbed"] == disturbed))[: len(commits)]
            drawn[commits] = recorded[processes, :, variant]
        cases += [(f"{name}{copy}", batch, dim) for name, batch, dim in history.cases]
        samples.append(drawn)
    return replace(history, cases=cases, samples=np.concatenate(samples, axis=1))


def detector_alerts(history, named_cards, seconds):
    """After each run: the commit, the benchmark and whether it is confirmed, for every regression shown.

    `seconds` gains the CPU time of each full window.
    """
    started = time.process_time()
    for run, tracker in enumerate(in_memory.follow(*in_memory.recorded(history, named_cards))):
        if run >= T.depth:
            seconds.append(time.process_time() - started)
        yield [
            (alert.commit_id - 1, alert.benchmark, alert.status != "suspected")
            for alert in tracker.alerts
            if alert.kind == "regression" and alert.status != "dismissed"
        ]
        started = time.process_time()


def threshold_alerts(history):
    """A cell is 5% slower than in the run before; confirmed if it still is two runs later."""
    values = np.median(history.samples, -1)
    names = np.array([name for name, _, _ in history.cases])
    for run in range(len(values)):
        yield [
            (commit, str(name), commit < run)
            for commit in (run, run - 2)
            if commit > 0
            for name in set(names[values[commit : run + 1].min(0) > THRESHOLD * values[commit - 1]])
        ]


def score(history, alerts):
    raised, confirmed = {}, {}
    for run, shown in enumerate(alerts):
        for commit, benchmark, is_confirmed in shown:
            raised.setdefault((commit, benchmark), run)
            if is_confirmed:
                confirmed.setdefault((commit, benchmark), run)
    return replay.score(history, raised, confirmed)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gpu", nargs="+", default=["h100", "h200"])
    parser.add_argument("--timer", nargs="+", default=list(replay.MUST_FIND), choices=list(replay.MUST_FIND))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument(
        "--cards", default="pool", choices=["pool", "one", "unnamed"], help="both cards, each alone, or without uuids"
    )
    parser.add_argument("--copies", type=int, default=1, help="of the suite's 108 series; only the first changes")
    args = parser.parse_args()
    for timer in args.timer:
        ours, threshold, seconds = {gpu: Counter() for gpu in args.gpu}, Counter(), []
        for gpu, seed in itertools.product(args.gpu, range(args.first_seed, args.first_seed + args.seeds)):
            for small in histories(gpu, timer, seed, args.cards):
                history = with_quiet_copies(small, gpu, args.copies, seed)
                ours[gpu].update(score(history, detector_alerts(history, args.cards != "unnamed", seconds)))
                threshold.update(score(history, threshold_alerts(history)))
        rows = {"kernelgauge": sum(ours.values(), Counter()), **ours, "5% rule": threshold}
        for name, total in rows.items():
            figures = replay.describe(total) if total["undisturbed"] else "no regressions"
            print(f"{timer:9}{name:12}{figures}", flush=True)
        if seconds:
            print(f"{timer:9}{len(history.cases):,} series by {T.depth} runs: {np.median(seconds):.2f} s CPU")


if __name__ == "__main__":
    main()
