"""Compares `capture --retime` with the `do_bench` that it replaces: spread between processes, and cost a case.

    python benchmarks/retime.py

Needs a GPU to itself. The processes start together, and measure in turn.
"""

import multiprocessing
import statistics
import sys
import time
from collections import defaultdict
from contextlib import nullcontext
from functools import partial

import kernelgauge as kg
from kernelgauge_runners.capture.options import CaptureOptions, Job
from kernelgauge_runners.capture.supervisor import capture

PROCESSES = 6
SHAPES = [(1, 4096), (32, 4096), (512, 4096), (4096, 4096)]


def measure(process, turn, together):
    import torch
    from triton.testing import Benchmark, do_bench, perf_report

    from kernelgauge_kernels.activation.kernel import activation_and_mul

    def time_silu(rows, columns, timer, **_):
        x = torch.randn(rows, 2 * columns, dtype=torch.bfloat16, device="cuda")
        call = partial(activation_and_mul, "silu", x)
        call()
        started = time.perf_counter()
        median = (do_bench if timer == "retimed" else do_bench.__wrapped__)(call, quantiles=[0.5])
        costs.append(time.perf_counter() - started)
        return 1000 * median

    for timer in ("do_bench", "retimed"):
        for stage, guard in (("warm-up", nullcontext()), ("timed", turn)):
            costs = []
            labels = {"process": process, "stage": stage}
            sweep = Benchmark(["rows", "columns"], SHAPES, "timer", [timer], [timer], "", labels, ylabel="us")
            with guard:
                perf_report(sweep)(time_silu).run()
            together.wait(timeout=120)
        kg.record("cost", samples=costs, unit="s", params={"process": process}, provider=timer)


def start_processes():
    context = multiprocessing.get_context("spawn")
    shared = context.Lock(), context.Barrier(PROCESSES)
    processes = [context.Process(target=measure, args=(number, *shared)) for number in range(PROCESSES)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    print("Measured.")


def compare():
    captured = capture([Job((__file__, "measure"))], CaptureOptions(retime=True), print)
    times, costs = defaultdict(lambda: defaultdict(list)), defaultdict(list)
    for result in captured.measurement.results:
        if result.status != "ok":
            sys.exit(f"{result.cell}: {result.message}")
        if result.benchmark == "cost":
            costs[result.provider].append(1000 * result.value)
        elif result.params["stage"] == "timed":
            times[result.provider, result.timer][result.params["rows"]].append(result.value)
    print(f"{captured.measurement.device.name}, {PROCESSES} processes, shapes {SHAPES}\n")
    print("| timer | cost a case | spread: median, worst | µs |\n|---|---|---|---|")
    for (provider, timer), cases in times.items():
        spreads = [statistics.stdev(values) / statistics.fmean(values) for values in cases.values()]
        medians = ", ".join(f"{statistics.median(values):.2f}" for values in cases.values())
        print(
            f"| {timer or provider} | {statistics.median(costs[provider]):.0f} ms "
            f"| {statistics.median(spreads):.2%}, {max(spreads):.2%} | {medians} |"
        )


if __name__ == "__main__":
    start_processes() if sys.argv[1:] == ["measure"] else compare()
