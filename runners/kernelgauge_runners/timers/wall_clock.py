"""The `host` and `cpu-wall` timers: the host's clock around a few calls."""

from __future__ import annotations

import time
from collections.abc import Callable

from kernelgauge_runners.timers.collector import collector_paused
from kernelgauge_runners.timers.copies import Copies
from kernelgauge_runners.timers.sampling import StoppingRule
from kernelgauge_runners.timers.workload import Workload, synchronize

_MOST_CALLS = 8  # few enough that the GPU's launch queue never fills and makes the host wait


class WallClockSampler:
    """On a GPU the clock stops when the last call returns, not when its kernels end."""

    rule = StoppingRule(precision=0.005, budget_us=20_000)

    def __init__(self, workload: Workload, device: str) -> None:
        self._workload = workload
        self._device = device
        self.calls = min(workload.calls, _MOST_CALLS)
        self._copies = Copies(workload.inputs, self.calls, shared=workload.inputs.storages.keys() - workload.written)

    def take(self) -> Callable[[], float]:
        function = self._workload.function
        self._copies.restore(self._workload.written)
        synchronize(self._device)
        with collector_paused():
            start = time.perf_counter_ns()
            for args, kwargs in self._copies.sets:
                function(*args, **kwargs)
            elapsed = time.perf_counter_ns() - start
        return lambda: elapsed / 1000 / self.calls
