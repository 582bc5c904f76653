"""Calls that are made one by one from Python, and the `host` and `cpu-wall` timers, which time them."""

from __future__ import annotations

import time
from collections.abc import Callable

from kernelgauge_runners.timers.capture import gc_paused
from kernelgauge_runners.timers.copies import Copies
from kernelgauge_runners.timers.sampling import Sample, StoppingRule
from kernelgauge_runners.timers.workload import Call, Workload, synchronize

_MOST_CALLS = 8  # few enough that the GPU's launch queue never fills and makes the host wait


class EagerCalls:
    """`count` calls without a graph. Unless `cold`, they share all that they do not overwrite."""

    def __init__(self, workload: Workload, count: int = 1, *, cold: bool = False) -> None:
        self.calls = count
        self.needs_restoring = True
        self._workload = workload
        shared = () if cold else workload.inputs.storages.keys() - workload.written
        self._copies = Copies(workload.inputs, count, shared=shared)
        self._calls: list[Call] = []

    def restore(self) -> None:
        """Reset the arguments, as is needed before each replay."""
        self._calls.clear()
        self._calls = self._workload.calls_on(self._copies)
        self._copies.restore(self._workload.written)
        for call in self._calls:
            call.prepare()

    def replay(self) -> None:
        for call in self._calls:
            call.run()


class WallClockSampler:
    """Times calls by the host's clock. On a GPU it stops when the last call returns, not when its kernels end."""

    rule = StoppingRule(precision=0.005, budget_us=20_000)

    def __init__(self, workload: Workload, device: str) -> None:
        self._device = device
        self.calls = min(workload.calls, _MOST_CALLS)
        self._calls = EagerCalls(workload, self.calls)

    def take(self, *, clocked: bool) -> Callable[[], Sample]:
        self._calls.restore()
        synchronize(self._device)
        with gc_paused():
            start = time.perf_counter_ns()
            self._calls.replay()
            elapsed = time.perf_counter_ns() - start
        return lambda: Sample(elapsed / 1000 / self.calls)
