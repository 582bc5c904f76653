"""Times the built-in Triton kernels beside a plain copy and their peers, and judges them against the targets.

    python benchmarks/kernels/speed.py timings.jsonl [BENCHMARK...]   # measures on a GPU, then reports
    python benchmarks/kernels/report.py timings.jsonl                 # reports again, anywhere

All the functions of a case are checked, then interleaved in one process under the `graph-cold` timer. Compiling a
thousand shapes takes far longer than timing them, so the cases are dealt out to several processes. These compile side
by side, and only when all have finished does each in turn get the GPU.
"""

import argparse
import importlib
import importlib.metadata
import importlib.util
import json
import multiprocessing
import os
import sys
import time
from pathlib import Path

import torch
from baselines import baselines
from report import OURS, PEERS, print_report

from kernelgauge.document.cells import Cell
from kernelgauge.suite import Skip
from kernelgauge_kernels import SUITES
from kernelgauge_runners.measuring.worker.checking import find_difference
from kernelgauge_runners.timers.capture import timing_stream
from kernelgauge_runners.timers.copies import Inputs
from kernelgauge_runners.timers.graph import GraphSampler, sample_graphs
from kernelgauge_runners.timers.workload import call_once, run_trial

PACKAGES = ["torch", "triton", "flashinfer-python", "liger-kernel", "sglang", "sglang-kernel"]
NEIGHBOURS = 3  # cases that differ only in block_size or pdl go to one process, which compiles their peers once


class CaseRun:
    """One case, with the functions that take part and the reasons why the others do not."""

    def __init__(self, name, params):
        self.benchmark = benchmark_called(name)
        self.params = params
        self.functions, self.skipped, self.failed = {}, {}, {}

    def compile(self, provider):
        declared = self.benchmark.providers.get(provider)
        if declared is None or not all(map(importlib.util.find_spec, declared.requires)):
            return
        try:
            function = self.benchmark.make_function(Cell(self.benchmark.name, self.params, provider), "cuda")
            call_once(function, self.inputs(provider))
            self.functions[provider] = function
        except Skip as reason:
            self.skipped[provider] = str(reason)
        except Exception as error:
            self.failed[provider] = f"{type(error).__name__}: {error}"[:1000]
        if torch.cuda.memory_reserved() > 2**30:  # the other processes need room too
            torch.cuda.empty_cache()

    def inputs(self, provider):
        torch.manual_seed(0)
        return Inputs(self.benchmark.make_case(Cell(self.benchmark.name, self.params, provider), "cuda"))

    def measure(self):
        workloads = {}
        for provider, function in self.functions.items():
            inputs = self.inputs(provider)
            trial = run_trial(function, inputs, "cuda")
            if difference := find_difference(trial.outcome, call_once(self.benchmark.reference, inputs), inputs):
                self.failed[provider] = difference
            else:
                workloads[provider] = trial.workload
        case = self.inputs("triton").case
        for name, (function, its_case) in baselines(self.benchmark.name, self.params, case).items():
            workloads[name] = run_trial(function, Inputs(its_case), "cuda").workload
        timings = sample_graphs({name: GraphSampler(one, cold=True) for name, one in workloads.items()})
        return {
            "benchmark": self.benchmark.name,
            "params": self.params,
            "bytes": case.bytes_moved,
            "us": {name: round(timing.us, 4) for name, timing in timings.items()},
            "skipped": self.skipped,
            "failed": self.failed,
        }


def benchmark_called(name):
    return getattr(importlib.import_module(SUITES[name]), name)


def work(index, shares, peers, all_compiled, gpu, journal):
    started = time.monotonic()
    torch.cuda.set_stream(timing_stream())
    runs = [CaseRun(*case) for case in shares[index]]
    for provider in [*OURS, "unfiltered", "two_streams", *peers]:
        for run in runs:
            run.compile(provider)
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    print(f"Compiled {len(runs)} cases in {time.monotonic() - started:.0f} s", file=sys.stderr, flush=True)
    all_compiled.wait()
    with gpu, journal.open("a", buffering=1) as lines:
        for run in runs:
            print(json.dumps(run.measure()), file=lines)
        torch.cuda.empty_cache()


def describe_machine():
    installed = {found.name.replace("_", "-"): found.version for found in importlib.metadata.distributions()}
    return {"gpu": torch.cuda.get_device_name(), **{name: installed[name] for name in PACKAGES if name in installed}}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path, help="JSON lines: the machine, then one line a case")
    parser.add_argument("benchmarks", nargs="*", help="all by default")
    parser.add_argument("--quick", action="store_true", help="only the quick cases")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="all that are installed by default")
    parser.add_argument("--processes", type=int, default=min(os.cpu_count(), 16))
    options = parser.parse_args()
    if unknown := set(options.benchmarks) - set(SUITES):
        parser.error(f"there is no benchmark called {min(unknown)}; choose from {', '.join(SUITES)}")
    if not torch.cuda.is_available():
        parser.error("this benchmark needs a CUDA device")
    names = options.benchmarks or SUITES
    cases = [(name, params) for name in names for params in benchmark_called(name).points(quick=options.quick)]
    groups = [cases[start : start + NEIGHBOURS] for start in range(0, len(cases), NEIGHBOURS)]
    count = min(options.processes, len(groups))
    shares = [[case for group in groups[index::count] for case in group] for index in range(count)]

    options.output.write_text(json.dumps(describe_machine()) + "\n")
    os.environ.update(TORCHINDUCTOR_COMPILE_THREADS="1", OMP_NUM_THREADS="1")
    context = multiprocessing.get_context("spawn")
    # Not a pool: a process keeps some 5 GB for its graphs until it ends.
    torch.multiprocessing.spawn(
        work, (shares, options.peers, context.Barrier(count), context.Lock(), options.output), count
    )
    return print_report(options.output)


if __name__ == "__main__":
    sys.exit(main())
