"""The `graph-cold` and `graph-warm` timers: one short CUDA graph, replayed between two events."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import torch

from kernelgauge_runners.timers import cuda_driver
from kernelgauge_runners.timers.capture import NotCapturableError, capturing
from kernelgauge_runners.timers.copies import Copies
from kernelgauge_runners.timers.l2_cache import flush_l2, l2_bytes
from kernelgauge_runners.timers.launch_gap import settle_launch_gap
from kernelgauge_runners.timers.sampling import StoppingRule
from kernelgauge_runners.timers.workload import Outcome, Workload, new_tensors

_FIRST_DELAY_CYCLES = 100_000
_MOST_ATTEMPTS = 8
_INTEGER_POISON = 0x5B
_NOTABLE_TEMPORARY_BYTES = 2**20


class GraphSampler:
    """Cold, every call has inputs and outputs of its own. Warm, the calls share all that they do not overwrite."""

    rule = StoppingRule(precision=0.001, budget_us=1_800, overhead_us=60)

    def __init__(self, workload: Workload, *, cold: bool) -> None:
        settle_launch_gap(torch.cuda.current_device())
        self._cold = cold
        self._written = workload.written
        self.calls = workload.calls if cold else _warm_calls(workload)
        shared = () if cold else workload.inputs.storages.keys() - workload.written
        self._copies = Copies(workload.inputs, self.calls, shared=shared)
        self.launches: list[cuda_driver.Launch] | None = None
        first, *others = self._copies.sets
        # A temporary at the address of one just freed is found in the L2 cache. In a shared pool, whether that
        # happens depends on the blocks that earlier cells left there, and can move a result by 10%.
        with capturing(own_pool=workload.temporary_bytes >= _NOTABLE_TEMPORARY_BYTES) as self._graph:
            self._returned = [first.pass_to(workload.function)]
            with suppress(cuda_driver.DriverError):  # on ROCm
                self.launches = cuda_driver.captured_launches(torch.cuda.current_stream().cuda_stream)
            for arguments in others:
                if not cold:
                    self._returned.clear()
                self._returned.append(arguments.pass_to(workload.function))
        if self.launches == []:
            raise NotCapturableError("it launches nothing on the current stream")

    def replay_into_poison(self) -> Outcome:
        """The last call's outcome, from the graph alone."""
        torch.cuda.synchronize()  # work that escaped the capture must not land after the poison
        self._copies.restore(self._written)
        poison(new_tensors(self._returned[-1], self._copies))
        self._graph.replay()
        return Outcome(self._returned[-1], self._copies.sets[-1], self._written)

    def take(self) -> Callable[[], float]:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        stream = torch.cuda.current_stream()
        for attempt in range(_MOST_ATTEMPTS):
            if attempt:
                torch.cuda._sleep(_FIRST_DELAY_CYCLES << attempt)
            self.prepare()
            start.record(stream)
            self._graph.replay()
            end.record(stream)
            # A GPU that is already past the start may have waited for the host, and that wait would be timed.
            if not start.query():
                break

        def read() -> float:
            end.synchronize()
            return float(start.elapsed_time(end)) * 1000 / self.calls

        return read

    def replay(self) -> None:
        self._graph.replay()

    def prepare(self) -> None:
        if not self._cold:
            self._copies.restore(self._written)
            self._graph.replay()
        self._copies.restore(self._written)
        if self._cold:
            flush_l2()


def poison(outputs: list[torch.Tensor]) -> None:
    for tensor in outputs:
        tensor.detach().fill_(poison_for(tensor))


def poison_for(tensor: torch.Tensor) -> float:
    return float("nan") if tensor.is_floating_point() or tensor.is_complex() else _INTEGER_POISON


def _warm_calls(workload: Workload) -> int:
    """No more copies of what is overwritten than stay in the cache, unless even one does not."""
    written_bytes = sum(workload.inputs.storages[key].numel() for key in workload.written)
    fitting = l2_bytes() // 2 // written_bytes if written_bytes else 0
    return min(workload.calls, fitting) or workload.calls
