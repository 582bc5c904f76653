"""The `graph-cold` and `graph-warm` timers: one short CUDA graph, replayed between two events."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import torch

from kernelgauge.suite import Case, Function
from kernelgauge_runners.timers import cuda_driver
from kernelgauge_runners.timers.capture import NotCapturableError, capture_graph, timing_stream
from kernelgauge_runners.timers.clock import rest_after, throttle_guard
from kernelgauge_runners.timers.closures import Rotation
from kernelgauge_runners.timers.copies import Copies, Inputs
from kernelgauge_runners.timers.gpu import flush_l2, l2_bytes, settle_launch_gap, time_with_events
from kernelgauge_runners.timers.sampling import Sample, StoppingRule, Timing, sample_interleaved
from kernelgauge_runners.timers.workload import (
    MEMORY_FOR_COPIES,
    Outcome,
    Workload,
    new_tensors,
    run_trial,
    synchronize,
    warm_up,
)

_Key = TypeVar("_Key")

_INTEGER_POISON = 0x5B
_NOTABLE_TEMPORARY_BYTES = 2**20
_LONGEST_SAMPLE_US = 8_000  # well short of the load that makes a card lower its clock
_HOST_US = 500  # what the launches of a short call may take
_MOST_NAMES = 5


class GraphSampler:
    """Samples a workload by replaying a graph of its calls.

    If `cold`, every call has inputs and outputs of its own; otherwise they share all that they do not overwrite.
    `caveat` says which tensors the calls share although they should be cold.
    """

    rule = StoppingRule(precision=0.001, budget_us=1_500, overhead_us=60, trim=0.15)

    def __init__(self, workload: Workload, *, cold: bool, times_launches: bool = False) -> None:
        self._workload = workload
        self._cold = cold
        self._times_launches = times_launches
        calls = workload.calls if cold else _warm_calls(workload)
        self._call_us = workload.call_us if calls == 1 else 0.0
        if calls > 1 and workload.call_us > max(_LONGEST_SAMPLE_US / calls, _HOST_US):
            self._capture(1)  # the trial's time includes the host's, so only a graph can tell
            rest_after(workload.call_us)  # the trial
            self._call_us = self.take(clocked=False)().us
            calls = min(calls, int(_LONGEST_SAMPLE_US / max(self._call_us, 1)))
            if calls <= 1:
                return
            del self._graph  # no graph may be destroyed during a capture
        self._capture(calls)

    def _capture(self, count: int) -> None:
        workload, self.calls = self._workload, count
        shared = () if self._cold else workload.inputs.storages.keys() - workload.written
        self._copies = Copies(workload.inputs, count, shared=shared)
        self._calls = workload.calls_on(self._copies)
        self._rotation = Rotation(workload.closure, count if self._cold else 1, MEMORY_FOR_COPIES)
        self.caveat = _caveat(self._rotation.not_rotated)
        self.launches: list[cuda_driver.Launch] | None = None
        self._first_call: cuda_driver.GraphCopy | None = None
        self._returned: list[Any] = []
        self._preparation = None
        try:
            if workload.output_gradients:
                with capture_graph(own_pool=True) as self._preparation:
                    for call in self._rotation.each(self._calls):
                        call.prepare()
            self._capture_calls()
        finally:
            self._rotation.reset()
        if self.launches == []:
            raise NotCapturableError("it launches nothing on the current stream")

    def _capture_calls(self) -> None:
        # A temporary at the address of one just freed is found in the L2 cache. In a shared pool, whether that
        # happens depends on the blocks that earlier cells left there, and can move a result by 10%.
        own_pool = self._workload.temporary_bytes >= _NOTABLE_TEMPORARY_BYTES
        with capture_graph(own_pool=own_pool, after=self._preparation) as self._graph:
            for call in self._rotation.each(self._calls):
                if not self._cold:
                    self._returned.clear()
                self._returned.append(call.run())
                if call is self._calls[0]:
                    with suppress(cuda_driver.DriverError):  # on ROCm
                        stream = torch.cuda.current_stream().cuda_stream
                        self.launches = cuda_driver.captured_launches(stream)
                        if self._times_launches and len(set(self.launches)) > 1:
                            self._first_call = cuda_driver.GraphCopy(stream)

    def timed_launches(self) -> list[cuda_driver.Launch]:
        """The launches of one call. With `times_launches`, if they differ, each has its time from one more call."""
        launches, first_call, self._first_call = self.launches or [], self._first_call, None
        if first_call:
            with suppress(cuda_driver.DriverError):
                times = first_call.time_launches(self.prepare)
                rest_after(sum(times))
                return [replace(launch, us=us) for launch, us in zip(launches, times, strict=True)]
        return launches

    @property
    def needs_restoring(self) -> bool:
        return bool(self._workload.written or self._preparation)

    def replay_with_poisoned_outputs(self) -> Outcome:
        """The last call's outcome, from the graph alone."""
        synchronize("cuda")  # work that escaped the capture must not land after the poison
        outcome = self._calls[-1].outcome(self._returned[-1], self._copies, self._workload.written)
        poison(new_tensors([outcome.returned, outcome.gradients], self._copies))
        rest_after(self._call_us)
        self.restore()
        self._graph.replay()
        rest_after(self.calls * self._call_us)
        return outcome

    def take(self, *, clocked: bool) -> Callable[[], Sample]:
        return time_with_events(self.prepare, self._graph.replay, self.calls, clocked=clocked)

    def replay(self) -> None:
        self._graph.replay()

    def restore(self) -> None:
        """Undo what a replay overwrites, and make the forward passes that a backward one needs."""
        self._copies.restore(self._workload.written)
        if self._preparation:
            self._preparation.replay()

    def prepare(self) -> None:
        if not self._cold:
            self.restore()
            self._graph.replay()
        self.restore()
        if self._cold:
            flush_l2()


def poison(outputs: list[torch.Tensor]) -> None:
    for tensor in outputs:
        tensor.detach().fill_(poison_for(tensor))


def poison_for(tensor: torch.Tensor) -> float:
    return float("nan") if tensor.is_floating_point() or tensor.is_complex() else _INTEGER_POISON


def _caveat(not_rotated: list[str]) -> str | None:
    names = ", ".join(not_rotated[:_MOST_NAMES]) + (" and others" if not_rotated[_MOST_NAMES:] else "")
    return f"Not cold: all calls share {names}, which may stay in the L2 cache." if not_rotated else None


def _warm_calls(workload: Workload) -> int:
    """As many calls as have their overwritten tensors fit in half the cache, or the usual number if none does."""
    written_bytes = sum(workload.inputs.storages[key].numel() for key in workload.written)
    fitting = l2_bytes() // 2 // written_bytes if written_bytes else 0
    return min(workload.calls, fitting) or workload.calls


def sample_graphs(samplers: Mapping[_Key, GraphSampler]) -> dict[_Key, Timing]:
    """A timing for each graph, whatever the GPU has done before."""
    settle_launch_gap()
    return sample_interleaved(samplers, throttle_guard())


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
            samplers[name] = GraphSampler(run_trial(function, inputs, "cuda").workload, cold=True)
        return sample_graphs(samplers)
