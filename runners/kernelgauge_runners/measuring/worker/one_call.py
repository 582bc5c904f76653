"""Calls each of some cells once, for Nsight Compute to count. Its argument is a file with the pickled cells."""

from __future__ import annotations

import pickle
import sys
from pathlib import Path

from kernelgauge_runners.evidence.launches import counting
from kernelgauge_runners.measuring.worker.fresh_state import begin_case, restoring_settings, seed
from kernelgauge_runners.planning.suites import PlannedCell
from kernelgauge_runners.timers.autotuning import steady_autotuning
from kernelgauge_runners.timers.copies import Inputs
from kernelgauge_runners.timers.eager import EagerCalls
from kernelgauge_runners.timers.workload import rerun_if_lazy, run_trial, warm_up


def call_once(planned: PlannedCell) -> None:
    benchmark, cell = planned.benchmark, planned.cell
    with restoring_settings():
        begin_case("cuda")
        seed(cell, "cuda")
        inputs = Inputs(benchmark.make_case(cell, "cuda"))
        function = benchmark.make_function(cell, "cuda")
        with steady_autotuning():
            warm_up(function, inputs)
        calls = EagerCalls(rerun_if_lazy(run_trial(function, inputs, "cuda"), "cuda").workload)
        calls.restore()
        with counting():
            calls.replay()


if __name__ == "__main__":
    for one in pickle.loads(Path(sys.argv[1]).read_bytes()):
        call_once(one)
