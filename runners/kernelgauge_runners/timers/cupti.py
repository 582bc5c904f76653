"""The `cupti-cold` timer: how long the GPU is busy during one call after a flush, as the profiler reports it.

It needs no capture, so it suits any call. The first use takes seconds, and CUPTI then stays attached to the process
and slows its launches: use the other timers first.
"""

from __future__ import annotations

import json
import tempfile
import time
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile, record_function

from kernelgauge_runners.timers.cuda_driver import Launch
from kernelgauge_runners.timers.l2_cache import flush_l2
from kernelgauge_runners.timers.sampling import StoppingRule

Event = Mapping[str, Any]

_ROUND = 15
_QUICK_SECONDS = 0.001
_RULE = StoppingRule(precision=0.003, budget_us=5_000)
_LABEL = "kernelgauge call"
_TRANSFERS = {"gpu_memcpy": "memcpy", "gpu_memset": "memset"}


class NoGpuWorkError(Exception):
    def __init__(self) -> None:
        super().__init__("The profiler saw no work on the GPU: the call launches none, or another tool holds CUPTI.")


@dataclass(frozen=True)
class ProfiledCall:
    """`prepare` runs untimed before each call."""

    call: Callable[[], object]
    prepare: Callable[[], object] = lambda: None


@dataclass(frozen=True)
class Profiled:
    """Samples in microseconds, and what one call launches. Both are empty if the profiler saw nothing."""

    samples: list[float]
    launches: list[Launch]


def time_with_cupti(call: Callable[[], object], prepare: Callable[[], object] = lambda: None) -> Profiled:
    """In one trace, since starting and reading a trace costs more than its calls do."""
    for _ in range(2):  # the first call may compile
        prepare()
        torch.cuda.synchronize()
        started = time.perf_counter()
        call()
        torch.cuda.synchronize()
    count = 2 * _ROUND if time.perf_counter() - started < _QUICK_SECONDS else _ROUND
    work = list(filter(None, work_per_call(_trace([ProfiledCall(call, prepare)] * count))))
    if not work:
        raise NoGpuWorkError
    return Profiled(list(map(busy_time, work)), list(map(_describe, work[-1])))


def profile_interleaved(calls: Sequence[ProfiledCall]) -> list[Profiled]:
    found = [Profiled([], []) for _ in calls]
    active = list(range(len(calls)))
    while active:
        order = active * _ROUND
        work = work_per_call(_trace(calls[index] for index in order))
        seen = set()
        for index, events in zip(order, work, strict=True):
            if events:
                seen.add(index)
                found[index].samples.append(busy_time(events))
                found[index].launches[:] = map(_describe, events)
        active = [index for index in sorted(seen) if not _is_enough(found[index].samples)]
    return found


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
    """Time that overlaps counts once, whether on side streams or through programmatic dependent launch."""
    origin = min(event["ts"] for event in events)
    busy = reached = 0.0
    for start, duration in sorted((event["ts"] - origin, event["dur"]) for event in events):
        busy += max(duration - max(reached - start, 0), 0)
        reached = max(reached, start + duration)
    return busy


def _number(event: Event) -> int:
    return int(event["args"]["correlation"])


def _is_enough(samples: list[float]) -> bool:
    return len(samples) > 1 and _RULE.is_met(samples, calls=1)


def _trace(calls: Iterable[ProfiledCall]) -> list[Event]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Profiler clears events")
        with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
            for one in calls:
                one.prepare()
                flush_l2()
                torch.cuda.synchronize()  # or a dependent launch would start during the flush, and count its wait
                with record_function(_LABEL):
                    one.call()
                    torch.cuda.synchronize()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        profiler.export_chrome_trace(str(path))
        events: list[Event] = json.loads(path.read_text(errors="replace"), strict=False)["traceEvents"]
    return events


def _describe(event: Event) -> Launch:
    if event["cat"] in _TRANSFERS:
        return Launch(_TRANSFERS[event["cat"]])
    facts = event["args"]
    return Launch(
        name=event["name"],
        grid=tuple(facts["grid"]) if "grid" in facts else None,
        block=tuple(facts["block"]) if "block" in facts else None,
        registers=facts.get("registers per thread"),
        shared_memory=facts.get("shared memory"),
    )
