"""Lists and times what one more call launches: from a CUDA graph of it, or by listening to CUPTI."""

from __future__ import annotations

import ctypes
import os
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from ctypes import CDLL, byref, c_char_p, c_int, c_uint32, c_void_p
from dataclasses import replace
from functools import cache, partial
from typing import Any

from kernelgauge_runners.evidence import machine_code
from kernelgauge_runners.evidence.triton_code import identify
from kernelgauge_runners.timers import cuda_driver
from kernelgauge_runners.timers.cuda_driver import DriverError, Launch
from kernelgauge_runners.timers.cupti_library import (
    can_detach,
    detach,
    detach_torchs_cupti,
    preferred_cupti,
    torchs_cupti,
)

PROFILE_VARIABLE = "KERNELGAUGE_PROFILE"  # the process runs under Nsight Compute

_DRIVER_API = 1
_ENTER = 0
_CALLBACK_IDS = 1024
_HEAD_START_CYCLES = 3_000_000  # so that the GPU seldom waits for the host between two events
_MOST_LAUNCHES = 10_000
_KINDS = re.compile(
    r"cu(?:(?P<kernel_ex>LaunchKernelEx)|(?P<kernel>Launch(?:Cooperative)?Kernel)(?:_ptsz)?$"
    r"|(?P<memcpy>Memcpy)|(?P<memset>Memset)|(?P<graph>GraphLaunch))"
)

_Callback = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_uint32, c_void_p)


def launches_of(
    call: Callable[[], object], prepare: Callable[[], object], profiled: Sequence[Launch], *, in_graph: bool = False
) -> list[Launch]:
    """`in_graph` says that a graph can hold the call. If nothing else tells, what torch's profiler saw will do."""
    if machine_code.is_wanted():
        for find in [capture_launches, trace_launches] if in_graph else [trace_launches]:
            prepare()
            if found := find(call):
                return found
    if not profiled:
        return []
    prepare()
    return identify(profiled, call)


def capture_launches(call: Callable[[], object]) -> list[Launch] | None:
    """Make the call in a graph, which costs a fraction of attaching CUPTI, and return its launches."""
    import torch

    from kernelgauge_runners.timers.capture import NotCapturableError, capture_graph

    if not torch.version.cuda:
        return None
    with suppress(NotCapturableError, DriverError, torch.cuda.OutOfMemoryError):
        own = torch.cuda.current_stream()
        stream = _capture_stream(own.device_index) if own == torch.cuda.default_stream() else own
        torch.cuda.synchronize()
        with torch.cuda.stream(stream), capture_graph(own_pool=True) as graph:
            call()
            launches = cuda_driver.captured_launches(stream.cuda_stream)
            copy = cuda_driver.GraphCopy(stream.cuda_stream)
        # Even a single launch is run, since the script may read what the call has stored.
        times = copy.time_launches()
        del graph  # it owns the memory that the copy has used
        return [replace(launch, us=us) for launch, us in zip(launches, times, strict=True)]
    return None


@cache
def _capture_stream(index: int) -> Any:
    """For the default stream, which cannot capture. It is always the same, as cuBLAS keeps a workspace for each."""
    import torch

    return torch.cuda.Stream(index)


def trace_launches(call: Callable[[], object]) -> list[Launch] | None:
    """Make the call, and return its launches if they could be followed. Where CUPTI is not to be had, make none."""
    import torch

    with ExitStack() as stack:
        trace = _Trace(partial(torch._C._cuda_getCurrentRawStream, torch.cuda.current_device()))
        stack.callback(trace.close)
        torch.cuda.synchronize()
        with _listening(trace.on_driver_call) as is_heard:
            if not is_heard:
                return None
            torch.cuda._sleep(_HEAD_START_CYCLES)
            trace.is_open = True
            call()
            trace.is_open = False
            torch.cuda.synchronize()
        with suppress(DriverError):
            return trace.launches()
    return None


@contextmanager
def counting() -> Iterator[None]:
    """If the process runs under Nsight Compute, have it count the block's launches."""
    import torch

    with torch.cuda.profiler.profile() if is_counted() else nullcontext():
        yield


def is_counted() -> bool:
    return PROFILE_VARIABLE in os.environ


class _Trace:
    """Notes each launch, between two events."""

    def __init__(self, current_stream: Callable[[], int]) -> None:
        self.is_open = False
        self._current_stream = current_stream
        self._seen: list[tuple[Launch, list[c_void_p]]] = []
        self._stream = 0
        self._failed = False

    def on_driver_call(self, kind: str, data: int) -> None:
        if not self.is_open or self._failed:
            return
        site, parameters, symbol = struct.unpack("I12xQ8xQ", ctypes.string_at(data, 40))  # of CUpti_CallbackData
        if site == _ENTER:
            launch, stream = _read_launch(kind, parameters, symbol)
            self._stream = self._current_stream() if stream is None else stream
            self._seen.append((launch, []))
        try:
            self._seen[-1][1].append(cuda_driver.record_event(self._stream))
        except DriverError:
            self._failed = True
        self._failed |= len(self._seen) > _MOST_LAUNCHES

    def launches(self) -> list[Launch]:
        if self._failed or any(len(events) != 2 for _, events in self._seen):  # as when two threads launch at once
            raise DriverError("The launches could not be followed.")
        timed = (replace(launch, us=cuda_driver.elapsed_us(*events)) for launch, events in self._seen)
        return [cuda_driver.with_handle(launch) if launch.function else launch for launch in timed]

    def close(self) -> None:
        cuda_driver.destroy_events(event for _, events in self._seen for event in events)


def _read_launch(kind: str, parameters: int, symbol: int) -> tuple[Launch, int | None]:
    """The launch, and a kernel's stream."""
    if kind == "kernel":
        function, *sizes, stream = struct.unpack("Q7IQ", ctypes.string_at(parameters, 48))
    elif kind == "kernel_ex":
        config, function = struct.unpack("QQ", ctypes.string_at(parameters, 16))
        *sizes, stream = struct.unpack("7IQ", ctypes.string_at(config, 40))
    else:
        return Launch(kind), None
    name = ctypes.string_at(symbol).decode(errors="replace") if symbol else "kernel"
    return Launch(name, tuple(sizes[:3]), tuple(sizes[3:6]), shared_memory=sizes[6], function=function), stream


@contextmanager
def _listening(listener: Callable[[str, int], None]) -> Iterator[bool]:
    kinds: dict[int, str] = {}
    subscriber = c_void_p()
    callback = _Callback(lambda _, __, callback_id, data: listener(kinds[callback_id], data))
    cupti = next(
        (one for one in _candidates() if one and not one.cuptiSubscribe(byref(subscriber), callback, None)), None
    )
    if cupti is None:
        yield False
        return
    try:
        kinds |= _kinds(cupti)
        for callback_id in kinds:
            cupti.cuptiEnableCallback(1, subscriber, _DRIVER_API, callback_id)
        yield True
    finally:
        cupti.cuptiUnsubscribe(subscriber)
        detach(cupti)


def _candidates() -> Iterator[CDLL | None]:
    """The copies of CUPTI to try in turn. The driver takes one subscriber among them all."""
    if can_detach():  # or it would move the timings that follow
        yield from (preferred_cupti(), torchs_cupti())
        detach_torchs_cupti()  # a script's `torch.profiler` stays the subscriber after its trace
        yield torchs_cupti()


@cache
def _kinds(cupti: CDLL) -> dict[int, str]:
    """The driver's calls that put work on the GPU, by their ids in CUPTI."""
    name, kinds = c_char_p(), {}
    for callback_id in range(_CALLBACK_IDS):
        is_known = cupti.cuptiGetCallbackName(_DRIVER_API, callback_id, byref(name)) == 0
        if is_known and (found := _KINDS.match((name.value or b"").decode())):
            kinds[callback_id] = str(found.lastgroup)
    return kinds
