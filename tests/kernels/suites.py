"""Finds the built-in benchmarks, and checks one of their cells as the runner does."""

from kernelgauge_kernels import SUITES
from kernelgauge_runners.measuring.worker.checking import find_difference
from kernelgauge_runners.measuring.worker.fresh_state import seed
from kernelgauge_runners.planning.suites import load_suite
from kernelgauge_runners.timers.copies import Inputs
from kernelgauge_runners.timers.workload import call_once

OURS = ["triton", "filtered", "unfiltered"]


def benchmark_called(name):
    return load_suite(SUITES[name])[name]


def difference_from_reference(cell, device, function=None):
    benchmark = benchmark_called(cell.benchmark)
    function = function or benchmark.make_function(cell, device)
    seed(cell, device)
    inputs = Inputs(benchmark.make_case(cell, device))
    return find_difference(call_once(function, inputs), call_once(benchmark.reference, inputs), inputs)
