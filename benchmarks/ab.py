"""How often a paired A/B on this GPU finds a 3% slowdown of one benchmark, and how often it flags identical code.

    python benchmarks/ab.py [--gemm] [--tries 20] [--seconds N] [--output FILE]

A scratch repository gets ab_suite.py, a commit that changes a comment, and one that makes one kernel redo some tiles.
Each try is the loop of `kernelgauge ab` with its defaults, over 104 cells, in processes of its own. To save GPU time,
five tries in a row share their checkouts and their import of torch. The peer is a 2% threshold on a try's first round.
With --gemm the suite is ab_gemm_suite.py: one Triton matrix product that redoes some steps.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

from kernelgauge.detection.window import DEFAULT_MIN_EFFECT
from kernelgauge_runners.ab.builds import Recipe
from kernelgauge_runners.ab.checkouts import CheckoutCache
from kernelgauge_runners.ab.rounds import Budget, alternate
from kernelgauge_runners.ab.sides import open_side
from kernelgauge_runners.ab.workload import Workload
from kernelgauge_runners.context.git import Repository
from kernelgauge_runners.measuring.options import MeasureOptions

SMALL_CELLS = "provider=triton and (benchmark=planted or dim in (1024, 4096) and batch_size<=2048)"
KINDS = ("slower", "identical")


def make_repository(folder, suite, redone):
    """Its commits, by kind."""
    repository, text = Repository(folder), suite.read_text()
    folder.mkdir()
    repository.run("init", "--quiet")
    versions = {"base": text, "identical": f"{text}# A comment.\n"}
    versions["slower"] = text.replace("REDONE = 0.0 ", f"REDONE = {redone} ")
    shas = {}
    for kind, version in versions.items():
        (folder / "suite.py").write_text(version)
        repository.run("add", "suite.py")
        repository.run("-c", "user.name=Example", "-c", "user.email=example@example.invalid", "commit", "-m", kind)
        shas[kind] = repository.run("rev-parse", "HEAD")
    return repository, shas


def latencies(measurement):
    return {str(one.cell): one.value for one in measurement.results if one.metric == "latency"}


def one_try(kind, base, head):
    times = [time.monotonic()]
    run = alternate(base, head, Budget(), lambda _: times.append(time.monotonic()))
    items = run.judgement.items
    changed = [item for item in items if item.verdict in ("regressed", "improved", "failed")]
    true = [item for item in changed if (kind, item.benchmark, item.verdict) == ("slower", "planted", "regressed")]
    return {
        "kind": kind,
        "gpu": run.measurements[0][0].device.model,
        "found": len(true),
        "false": [f"{item.cell} {item.metric} {item.change} {item.note}" for item in changed if item not in true],
        "verdicts": Counter(item.verdict for item in items if item.metric != "peak_memory"),
        "tainted": sum(bool(one.tainted) for pair in run.measurements for side in pair for one in side.results),
        "seconds": [round(end - start, 1) for start, end in pairwise(times)],
        "rounds": [[latencies(side) for side in pair] for pair in run.measurements],
    }


def run_tries(checkouts, workload, shas, count, in_a_row):
    for first in range(0, count, in_a_row):
        with ExitStack() as stack:
            sides = {}
            for kind, sha in shas.items():
                checkout = stack.enter_context(checkouts.checkout(sha))
                sides[kind] = stack.enter_context(open_side(kind, checkout, workload, print, checkouts.stop))
                sides[kind].start(0)
            for side in sides.values():
                side.wait()
            for _ in range(first, min(first + in_a_row, count)):
                yield from (one_try(kind, sides["base"], sides[kind]) for kind in KINDS if kind in sides)


def changes(pair):
    return {cell: pair[1][cell] / value - 1 for cell, value in pair[0].items() if cell in pair[1]}


def summarise(tries):
    slower, identical = ([one for one in tries if one["kind"] == kind] for kind in KINDS)
    # Every try measures these two rounds, whatever they show, so they are an unbiased sample.
    sizes = defaultdict(list)
    for pair in (pair for one in slower for pair in one["rounds"][:2]):
        for cell, change in changes(pair).items():
            sizes[cell].append(change)
    true = sorted(statistics.median(found) for cell, found in sizes.items() if cell.startswith("planted"))
    print(f"\n{tries[0]['gpu']}, {len(sizes)} cells.")
    print(f"True slowdowns, from {2 * len(slower)} pairs each: {', '.join(f'{size:.2%}' for size in true)}")
    for kind, group in zip(KINDS, (slower, identical), strict=True):
        if not group:
            continue
        peer = [
            {cell for cell, change in changes(one["rounds"][0]).items() if abs(change) >= DEFAULT_MIN_EFFECT}
            for one in group
        ]
        planted = [{cell for cell in cells if kind == "slower" and cell.startswith("planted")} for cells in peer]
        print(
            f"{kind}, {len(group)} tries: found in {sum(one['found'] > 0 for one in group)}, "
            f"a false flag in {sum(bool(one['false']) for one in group)}; "
            f"the peer: {sum(map(bool, planted))} and {sum(a != b for a, b in zip(peer, planted, strict=True))}; "
            f"median {statistics.median(len(one['rounds']) for one in group):g} rounds "
            f"and {statistics.median(sum(one['seconds']) for one in group):.1f} s"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gemm", action="store_true")
    parser.add_argument("--only-slower", action="store_true", help="make no tries of identical code")
    parser.add_argument("--tries", type=int, default=20, help="of each kind")
    parser.add_argument("--in-a-row", type=int, default=5, help="tries that share their checkouts")
    parser.add_argument("--seconds", type=float, default=math.inf, help="after which no try begins")
    parser.add_argument("--output", type=Path, help="gets each try's timings, as a line of JSON")
    args = parser.parse_args()
    started, tries = time.monotonic(), []
    suite = Path(__file__).with_name("ab_gemm_suite.py" if args.gemm else "ab_suite.py")
    cell_filter = None if args.gemm else SMALL_CELLS
    workload = Workload(suites=("suite.py",), cell_filter=cell_filter, measuring=MeasureOptions(device="cuda"))
    redone = float(subprocess.check_output([sys.executable, suite]))
    print(f"The slower commit redoes {redone:.2%} of its work.")
    with tempfile.TemporaryDirectory() as scratch:
        repository, shas = make_repository(Path(scratch).resolve() / "repository", suite, redone)
        if args.only_slower:
            del shas["identical"]
        checkouts = CheckoutCache(repository, Recipe(), print, cache=Path(scratch, "cache"))
        running = run_tries(checkouts, workload, shas, args.tries, args.in_a_row)
        for one in running:
            tries.append(one)
            elapsed = time.monotonic() - started
            print(f"{elapsed:.0f} s:", json.dumps({key: one[key] for key in one if key not in ("gpu", "rounds")}))
            if args.output:
                args.output.write_text("".join(f"{json.dumps(done)}\n" for done in tries))
            if elapsed > args.seconds:
                running.close()
    summarise(tries)


if __name__ == "__main__":
    main()
