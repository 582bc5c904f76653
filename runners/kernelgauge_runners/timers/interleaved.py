"""`graph-cold` for a few functions in this process, without a suite, a worker or a reference."""

from __future__ import annotations

from collections.abc import Mapping

import torch

from kernelgauge.suite import Case, Function
from kernelgauge_runners.timers.capture import timing_stream
from kernelgauge_runners.timers.copies import Inputs
from kernelgauge_runners.timers.graph import GraphSampler
from kernelgauge_runners.timers.sampling import Timing, sample_interleaved
from kernelgauge_runners.timers.sm_clock import current_pacer
from kernelgauge_runners.timers.workload import try_out, warm_up


def time_interleaved(functions: Mapping[str, Function], case: Case) -> dict[str, Timing]:
    """Each function's timing, on its own copies of the case's arguments.

    Raises NotCapturableError for a function that synchronises or uses the default stream.
    """
    torch.cuda.synchronize()
    with torch.cuda.stream(timing_stream()):
        inputs = Inputs(case)
        samplers = {}
        for name, function in functions.items():
            warm_up(function, inputs)
            samplers[name] = GraphSampler(try_out(function, inputs, "cuda").workload, cold=True)
        return sample_interleaved(samplers, current_pacer())
