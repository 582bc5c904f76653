"""The `cupti-cold` timer: how long the GPU is busy during one call after a flush, as the profiler reports it.

It needs no capture, so it suits any call. The first use takes seconds. Before CUDA 12.6, CUPTI then stays attached to
the process and slows its launches: use the other timers first.
"""

from __future__ import annotations

import json
import tempfile
import time
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile, record_function

from kernelgauge_runners.timers.clock import measure_clock, throttle_guard
from kernelgauge_runners.timers.cuda_driver import Launch
from kernelgauge_runners.timers.cupti_library import detach_torchs_cupti
from kernelgauge_runners.timers.gpu import flush_l2
from kernelgauge_runners.timers.sampling import Sample, StoppingRule, Timing, sample_interleaved

Event = Mapping[str, Any]

_QUICK_SECONDS = 0.001
_RULE = StoppingRule(precision=0.003, budget_us=5_000, round=15)
_LABEL = "kernelgauge call"
_TRANSFERS = {"gpu_memcpy": "memcpy", "gpu_memset": "memset"}


class NoGpuWorkError(Exception):
    def __init__(self) -> None:
        super().__init__("The profiler saw no work on the GPU: the call launches none, or another tool holds CUPTI.")


@dataclass(frozen=True)
class ProfiledCall:
    """A call to time, and what runs untimed before each."""

    call: Callable[[], object]
    prepare: Callable[[], object] = lambda: None


@dataclass(frozen=True)
class Profiled:
    """A timing, and what one call launches. Both are empty if the profiler saw nothing."""

    timing: Timing
    launches: list[Launch]


def time_with_cupti(call: Callable[[], object], prepare: Callable[[], object] = lambda: None) -> Profiled:
    """Time one call, in a single trace unless it needs rests: starting and reading a trace costs more than it does."""
    for _ in range(2):  # the first call may compile
        prepare()
        torch.cuda.synchronize()
        started = time.perf_counter()
        call()
        torch.cuda.synchronize()
        seconds = time.perf_counter() - started
        if guard := throttle_guard():
            guard.rest_after(seconds * 1e6)
    rule = replace(_RULE, budget_us=0, round=_RULE.round * (2 if seconds < _QUICK_SECONDS else 1))
    (profiled,) = profile_interleaved([ProfiledCall(call, prepare)], rule)
    if not profiled.timing.samples:
        raise NoGpuWorkError
    return profiled


def profile_interleaved(calls: Sequence[ProfiledCall], rule: StoppingRule = _RULE) -> list[Profiled]:
    trace = _Trace()
    samplers = {index: _Sampler(call, rule, trace) for index, call in enumerate(calls)}
    try:
        timings = sample_interleaved(samplers, throttle_guard(), trace.recording)
    finally:
        detach_torchs_cupti()
    return [Profiled(timings[index], sampler.launches) for index, sampler in samplers.items()]


class _Trace:
    """Turns the profiler on for a round of samples. `work` has what each call of the last round launched."""

    def __init__(self) -> None:
        self.calls: int | None = None  # so far, while it is on
        self.work: list[list[Event]] = []

    @contextmanager
    def recording(self) -> Iterator[None]:
        self.calls = 0
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Profiler clears events")
            with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
                yield
        self.calls = None
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "trace.json")
            profiler.export_chrome_trace(str(path))
            self.work = work_per_call(json.loads(path.read_text(errors="replace"), strict=False)["traceEvents"])


class _Sampler:
    calls = 1

    def __init__(self, call: ProfiledCall, rule: StoppingRule, trace: _Trace) -> None:
        self.rule = rule
        self.launches: list[Launch] = []
        self._call = call
        self._trace = trace

    def take(self, *, clocked: bool) -> Callable[[], Sample | None]:
        self._call.prepare()
        flush_l2()
        with measure_clock(clocked) as mhz:
            torch.cuda.synchronize()  # or a dependent launch would start during the flush, and count its wait
            started = time.perf_counter()
            with record_function(_LABEL):
                self._call.call()
                torch.cuda.synchronize()
            us = (time.perf_counter() - started) * 1e6
        if clocked:
            torch.cuda.synchronize()
        if (index := self._trace.calls) is None:  # the first sample, which is not worth a trace
            return lambda: Sample(us, mhz(us))
        self._trace.calls = index + 1

        def read() -> Sample | None:
            if not (events := self._trace.work[index]):
                return None
            self.launches = list(map(_describe, events))
            busy = busy_time(events)
            return Sample(busy, mhz(busy))

        return read


def work_per_call(events: Sequence[Event]) -> list[list[Event]]:
    """The GPU's activities in a Chrome trace, grouped by the labelled call that launched them.

    The trace leaves out some ways to launch. But all CUDA calls are numbered in order, and ours lie between two
    synchronisations that it does show.
    """

    def of_kind(*categories: str) -> list[Event]:
        return sorted((event for event in events if event.get("cat") in categories), key=itemgetter("ts"))

    def last_number_before(moment: float) -> int:
        index = bisect_left(on_host, moment, key=itemgetter("ts"))
        return _number(on_host[index - 1]) if index else -1

    on_host, on_gpu = of_kind("cuda_runtime"), sorted(of_kind("kernel", *_TRANSFERS), key=_number)
    work = []
    for call in of_kind("user_annotation"):
        if call["name"] == _LABEL:
            ends = (call["ts"], call["ts"] + call["dur"])
            first, last = (bisect_right(on_gpu, last_number_before(end), key=_number) for end in ends)
            work.append(on_gpu[first:last])
    return work


def busy_time(events: Sequence[Event]) -> float:
    """The length of the union of the events, so that overlap from side streams or dependent launch counts once."""
    origin = min(event["ts"] for event in events)
    busy = reached = 0.0
    for start, duration in sorted((event["ts"] - origin, event["dur"]) for event in events):
        busy += max(duration - max(reached - start, 0), 0)
        reached = max(reached, start + duration)
    return busy


def _number(event: Event) -> int:
    return int(event["args"]["correlation"])


def _describe(event: Event) -> Launch:
    if event["cat"] in _TRANSFERS:
        return Launch(_TRANSFERS[event["cat"]], us=event["dur"])
    facts = event["args"]
    return Launch(
        name=event["name"],
        grid=tuple(facts["grid"]) if "grid" in facts else None,
        block=tuple(facts["block"]) if "block" in facts else None,
        registers=facts.get("registers per thread"),
        shared_memory=facts.get("shared memory"),
        us=event["dur"],
    )
