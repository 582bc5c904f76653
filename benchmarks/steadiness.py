"""Does a power-hungry kernel read the same in every process, whatever else is measured? Needs a GPU to itself.

    python benchmarks/steadiness.py [SUITE] [--processes 6] [--save FOLDER]

The suite, heavy_suite.py by default, is measured in several fresh processes, which gives each cell's spread. Then each
provider is measured without its rivals, as under a filter, a shard or an agent's job. The peer is Triton's `do_bench`.
Exits with 1 while a goal is missed.
"""

import argparse
import json
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import combinations
from pathlib import Path

from kernelgauge.document.schema import Commit, RunDocument
from kernelgauge_runners.measuring.options import MeasureOptions
from kernelgauge_runners.measuring.session import open_session
from kernelgauge_runners.planning.suites import PlannedCell, load_suite

LONG_US = 50


def measure(session, cells, name, folder):
    session.end_worker()
    results, started = [], time.monotonic()
    session.measure(cells, lambda _, found: results.extend(found))
    print(f"Run {name}: {len(cells)} cells in {time.monotonic() - started:.1f} s.", file=sys.stderr)
    for result in results:
        if result.status != "ok" or result.tainted or result.message:
            print(f"  {result.cell}: {result.status}, {result.tainted or result.message}", file=sys.stderr)
    run = RunDocument(schema=1, id=name, commit=Commit(sha="0" * 40), device=session.described.device, results=results)
    (folder / f"{name}.json").write_text(run.model_dump_json(by_alias=True, exclude_none=True))
    return run


def costs(cells):
    """Seconds for each cell, with inputs and checks, and for `do_bench` alone. Compiling and tuning are left out."""
    from triton.testing import do_bench

    from kernelgauge_runners.measuring.messages import Measure
    from kernelgauge_runners.measuring.worker.case import measure_case
    from kernelgauge_runners.measuring.worker.compiling import compile_cell
    from kernelgauge_runners.timers.copies import Inputs
    from kernelgauge_runners.timers.eager import EagerCalls
    from kernelgauge_runners.timers.workload import run_trial

    for planned in cells:
        compile_cell(planned, "cuda")  # what is tuned here counts as the suite's own, and is kept
    ours, found = {}, {}
    for planned in cells:
        started = time.perf_counter()
        measure_case(Measure((planned,), "cuda", ("graph-cold",)), lambda _: None)
        ours[planned.cell] = time.perf_counter() - started
    for planned in cells:
        benchmark, cell = planned.benchmark, planned.cell
        inputs = Inputs(benchmark.make_case(cell, "cuda"))
        if inputs.case.passes == "backward":
            continue  # `do_bench` cannot repeat a backward pass that has freed its graph
        calls = EagerCalls(run_trial(benchmark.make_function(cell, "cuda"), inputs, "cuda").workload)
        calls.restore()
        started = time.perf_counter()
        do_bench(calls.replay)
        found[cell] = ours[cell], time.perf_counter() - started
    return found


def latencies(run):
    return {result.cell: result for result in run.results if result.status == "ok" and result.metric == "latency"}


def has_verdict(files):
    command = [sys.executable, "-m", "kernelgauge_cli", "compare", *files, "--json"]
    summary = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)["summary"]
    return summary["regressed"] + summary["improved"] > 0


def unfairness(usual):
    """Weights that are passed in another way, against the same as a tensor."""
    ways = defaultdict(dict)
    for cell, value in usual.items():
        if "weights" in cell.params:
            ways[json.dumps({**cell.params, "weights": None})][cell.params["weights"]] = value
    return max((value / one["tensor"] - 1 for one in ways.values() for value in one.values()), key=abs, default=0)


def report(full, alone, cost, folder):
    """Whether all goals are met."""
    runs = list(map(latencies, full))
    usual = {cell: statistics.median(run[cell].value for run in runs) for cell in runs[0]}
    spread = {cell: statistics.stdev(run[cell].value for run in runs) / usual[cell] for cell in usual}
    shift = {cell: one.value / usual[cell] - 1 for run in alone for cell, one in latencies(run).items()}
    long = [cell for cell in usual if usual[cell] >= LONG_US]
    print("| cell | µs | MHz | spread | without rivals | cost, ms | do_bench's |\n|---|--:|--:|--:|--:|--:|--:|")
    for cell in usual:
        ours, peer = (f"{1000 * seconds:.0f}" for seconds in cost[cell]) if cell in cost else ("", "")
        figures = f"{usual[cell]:.1f} | {runs[0][cell].sm_clock_mhz:.0f} | {spread[cell]:.2%} | {shift[cell]:+.2%}"
        print(f"| {cell} | {figures} | {ours} | {peer} |")
    pairs = [*combinations(full, 2), *((run, full[0]) for run in alone)]
    with ThreadPoolExecutor() as threads:
        verdicts = list(threads.map(has_verdict, ([folder / f"{run.id}.json" for run in pair] for pair in pairs)))
    ratios = [cost[cell][0] / cost[cell][1] for cell in long if cell in cost]
    everything = list(map(latencies, [*full, *alone]))
    fingerprints = {cell: {repr(run[cell].fingerprint) for run in everything if cell in run} for cell in usual}
    goals = [
        ("spread, median", statistics.median(spread[cell] for cell in long), 0.004, ".2%"),
        ("spread, worst", max(spread[cell] for cell in long), 0.01, ".2%"),
        ("shift without rivals, worst", max((shift[cell] for cell in long), key=abs), 0.015, "+.2%"),
        (f"comparisons with a verdict, of {len(verdicts)}", sum(verdicts), 0, "d"),
        ("weights passed in other ways, worst", unfairness(usual), 0.02, "+.2%"),
        ("cost over do_bench's, median", statistics.median(ratios), 3, ".2f"),
        ("cost over do_bench's, worst", max(ratios), 3, ".2f"),
        ("tainted results", sum(bool(one.tainted) for run in everything for one in run.values()), 0, "d"),
        ("cells whose fingerprint varies", sum(len(found) > 1 for found in fingerprints.values()), 0, "d"),
    ]
    print(f"\n{full[0].device.model}: {len(long)} of {len(usual)} cells take {LONG_US} µs or more.")
    for name, value, goal, form in goals:
        print(f"{name}: {value:{form}}" + ("" if abs(value) <= goal else f", where the goal is {goal:{form}}"))
    return all(abs(value) <= goal for _, value, goal, _ in goals)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", nargs="?", default=str(Path(__file__).with_name("heavy_suite.py")))
    parser.add_argument("--processes", type=int, default=6)
    parser.add_argument("--save", type=Path, help="a folder for the run documents")
    args = parser.parse_args()
    cells = [PlannedCell(args.suite, cell) for one in load_suite(args.suite).values() for cell in one.cells()]
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        cost = process.submit(costs, cells).result()  # first, which also fills the compile cache
    with tempfile.TemporaryDirectory() as scratch, open_session(MeasureOptions(device="cuda"), [args.suite]) as session:
        folder = args.save or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        session.wait_until_undisturbed(5)
        full = [measure(session, cells, f"full-{number}", folder) for number in range(args.processes)]
        alone = [
            measure(session, [one for one in cells if one.cell.provider == provider], provider, folder)
            for provider in dict.fromkeys(one.cell.provider for one in cells)
        ]
        sys.exit(not report(full, alone, cost, folder))


if __name__ == "__main__":
    main()
