"""The `host` and `cpu-wall` timers: the host's clock around a few calls."""

from __future__ import annotations

import time
from collections.abc import Callable

from kernelgauge_runners.timers.collector import collector_paused
from kernelgauge_runners.timers.eager import EagerCalls
from kernelgauge_runners.timers.sampling import Sample, StoppingRule
from kernelgauge_runners.timers.workload import Workload, synchronize

_MOST_CALLS = 8  # few enough that the GPU's launch queue never fills and makes the host wait


class WallClockSampler:
    """On a GPU the clock stops when the last call returns, not when its kernels end."""

    rule = StoppingRule(precision=0.005, budget_us=20_000)

    def __init__(self, workload: Workload, device: str) -> None:
        self._device = device
        self.calls = min(workload.calls, _MOST_CALLS)
        self._calls = EagerCalls(workload, self.calls)

    def take(self, *, clocked: bool) -> Callable[[], Sample]:
        self._calls.restore()
        synchronize(self._device)
        with collector_paused():
            start = time.perf_counter_ns()
            self._calls.replay()
            elapsed = time.perf_counter_ns() - start
        return lambda: Sample(elapsed / 1000 / self.calls)
