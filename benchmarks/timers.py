"""Cost, steadiness and accuracy of `graph-cold`, beside Triton's `do_bench` and `do_bench_cudagraph`. Needs a GPU.

    python benchmarks/timers.py --save timings.json
    python benchmarks/timers.py --load timings.json    # the tables again, without a GPU

Every tenth `triton` cell of the built-in matrices is timed by each timer, in each of several fresh processes.
Compilation is left out of every timer's cost.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kernelgauge_kernels import SUITES
from kernelgauge_runners.evidence.device import describe_device
from kernelgauge_runners.evidence.environment import describe_environment
from kernelgauge_runners.evidence.triton_code import watch_kernel_loads
from kernelgauge_runners.measuring.messages import Finished, Measure, Reply
from kernelgauge_runners.measuring.worker.case import measure_case
from kernelgauge_runners.measuring.worker.fresh_state import seed
from kernelgauge_runners.planning.plan import select_cells
from kernelgauge_runners.planning.suites import PlannedCell
from kernelgauge_runners.timers import GRAPH_COLD
from kernelgauge_runners.timers.copies import Inputs
from kernelgauge_runners.timers.cupti import time_with_cupti
from kernelgauge_runners.timers.eager import EagerCalls
from kernelgauge_runners.timers.graph import GraphSampler, sample_graphs
from kernelgauge_runners.timers.workload import Workload, run_trial

Record = dict[str, Any]

WHOLE = "graph-cold, whole cell"
ALONE = "graph-cold, timing alone"
PEERS = ("do_bench", "do_bench_cudagraph")
CUPTI = "CUPTI, one call alone"
CUPTI_IN_GRAPH = "CUPTI, the graph's calls"
PROCESSES_WITH_CUPTI = 2


def whole_cell(planned: PlannedCell) -> Record:
    """All that a worker does for a cell: inputs, reference, both checks, peak memory, fingerprint and timing."""
    replies: list[Reply] = []
    started = time.perf_counter()
    measure_case(Measure((planned,), "cuda", (GRAPH_COLD,)), replies.append)
    cost = time.perf_counter() - started
    result = next(reply for reply in replies if isinstance(reply, Finished)).results[0]
    if result.timer != GRAPH_COLD or result.fingerprint is None:
        sys.exit(f"{planned.cell} was not timed in a graph: {result.message or replies[-1]}")
    launches = sum(kernel.launches for kernel in result.fingerprint.kernels)
    return {"us": result.value, "cost_ms": cost * 1000, "samples": result.samples, "launches": launches}


def timing_alone(timer: Callable[[Workload], float], planned: PlannedCell) -> Record:
    seed(planned.cell, "cuda")
    inputs = Inputs(planned.benchmark.make_case(planned.cell, "cuda"))
    workload = run_trial(planned.benchmark.make_function(planned.cell, "cuda"), inputs, "cuda").workload
    started = time.perf_counter()
    microseconds = timer(workload)
    return {"us": microseconds, "cost_ms": (time.perf_counter() - started) * 1000}


def graph_cold(workload: Workload) -> float:
    return sample_graphs({0: GraphSampler(workload, cold=True)})[0].us


def peer(name: str, workload: Workload) -> float:
    from triton import testing

    args, kwargs = workload.inputs.arguments
    return float(getattr(testing, name)(lambda: workload.function(*args, **kwargs))) * 1000


def cupti(workload: Workload) -> float:
    calls = EagerCalls(workload)
    return time_with_cupti(calls.replay, calls.restore).timing.us


def cupti_in_graph(workload: Workload) -> float:
    """Alone, a kernel has no predecessor to overlap. This shows how much of a difference is due to that."""
    sampler = GraphSampler(workload, cold=True)
    return time_with_cupti(sampler.replay, sampler.prepare).timing.us / sampler.calls


def one_process(cells: list[PlannedCell], with_cupti: bool, with_peers: bool) -> Record:
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a GPU.")
    watch_kernel_loads()
    for planned in cells:
        whole_cell(planned)  # compiles
    passes = {WHOLE: whole_cell, ALONE: partial(timing_alone, graph_cold)}
    passes |= {name: partial(timing_alone, partial(peer, name)) for name in PEERS if with_peers}
    if with_cupti:  # last, because it may stay attached
        passes |= {CUPTI: partial(timing_alone, cupti), CUPTI_IN_GRAPH: partial(timing_alone, cupti_in_graph)}
    return {
        "device": describe_device("cuda").name,
        "environment": describe_environment("cuda").versions,
        "cells": [str(planned.cell) for planned in cells],
        "timers": {name: [run(planned) for planned in cells] for name, run in passes.items()},
    }


def in_fresh_processes(count: int, with_peers: int, save: Path | None) -> list[Record]:
    cells = [planned for planned in select_cells([], SUITES) if planned.cell.provider == "triton"][::10]
    processes = []
    for index in range(count):
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            processes.append(
                process.submit(one_process, cells, index < PROCESSES_WITH_CUPTI, index < with_peers).result()
            )
        if save:
            save.write_text(json.dumps(processes))
        print(f"Process {index + 1} of {count} is done.", file=sys.stderr)
    return processes


def table(processes: list[Record], timer: str, field: str) -> np.ndarray:
    """A row for each process that used the timer, and a column for each cell."""
    return np.array([[cell[field] for cell in one["timers"][timer]] for one in processes if timer in one["timers"]])


def report(processes: list[Record]) -> None:
    first = processes[0]
    print(f"{first['device']}, {first['environment']}\n{len(first['cells'])} cells, {len(processes)} processes\n")
    names = [name for name in first["timers"] if name not in (CUPTI, CUPTI_IN_GRAPH)]
    medians = {name: np.median(table(processes, name, "us"), axis=0) for name in first["timers"]}
    costs = {name: np.median(table(processes, name, "cost_ms")) for name in names}
    launches = table(processes, WHOLE, "launches")[0]

    def is_close(name: str, truth: str) -> np.ndarray:
        return abs(medians[name] - medians[truth]) <= np.maximum(0.5 * launches, 0.05 * medians[truth])

    print("| timer | cost a cell | of do_bench's | spread: median | 95th percentile | worst | cells close to CUPTI |")
    print("|---|---|---|---|---|---|---|")
    for name in names:
        values = table(processes, name, "us")
        spreads = np.percentile(values.std(axis=0, ddof=1) / values.mean(axis=0), [50, 95, 100])
        share = f"1/{costs['do_bench'] / costs[name]:.1f}" if "do_bench" in costs else ""
        columns = [name, f"{costs[name]:.1f} ms", share, *(f"{spread:.2%}" for spread in spreads)]
        print(f"| {' | '.join(columns)} | {is_close(name, CUPTI).sum()} of {len(launches)} |")
    for truth in (CUPTI, CUPTI_IN_GRAPH):
        far = np.flatnonzero(~is_close(WHOLE, truth))
        print(f"\n{truth}: graph-cold is within 0.5 µs a launch, or 5%, in all but {len(far)} cells.")
        for index in far:
            print(f"  {first['cells'][index]}: {medians[WHOLE][index]:.2f} µs, CUPTI {medians[truth][index]:.2f} µs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--processes", type=int, default=8)
    parser.add_argument("--with-peers", type=int, default=3, help="in how many of them the slow peers run too")
    parser.add_argument("--save", type=Path, help="keep the raw timings")
    parser.add_argument("--load", type=Path, help="report on saved timings")
    arguments = parser.parse_args()
    if arguments.load:
        report(json.loads(arguments.load.read_text()))
    else:
        report(in_fresh_processes(arguments.processes, arguments.with_peers, arguments.save))


if __name__ == "__main__":
    main()
