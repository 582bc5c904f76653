"""What the GPU timers share: the L2 flush, timing between two events, and a fixed gap between kernels."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import torch

from kernelgauge_runners.timers.clock import measure_clock
from kernelgauge_runners.timers.sampling import Sample

_SMALLEST_FLUSH = 128 * 2**20
_AMD_LAST_LEVEL_BYTES = 256 * 2**20  # the largest Infinity Cache. It lies behind the L2, and torch does not report it

_FIRST_DELAY_CYCLES = 100_000
_MOST_ATTEMPTS = 8

_FIRST_LAUNCHES, _LATER_LAUNCHES = 500, 20  # widening the gap takes a few hundred, and 8 the next time


def l2_bytes() -> int:
    return int(torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size)


def flush_bytes() -> int:
    return max(_SMALLEST_FLUSH, 2 * l2_bytes(), 2 * _AMD_LAST_LEVEL_BYTES if torch.version.hip else 0)


def flush_l2() -> None:
    _flush_buffer(torch.cuda.current_device()).zero_()


def release_flush_buffer() -> None:
    _flush_buffer.cache_clear()


@cache
def _flush_buffer(index: int) -> torch.Tensor:
    return torch.empty(flush_bytes() // 4, dtype=torch.int32, device=f"cuda:{index}")


def time_with_events(
    prepare: Callable[[], object], work: Callable[[], object], calls: int, *, clocked: bool
) -> Callable[[], Sample]:
    """Queues a sample. The function that is returned waits for it."""
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    stream = torch.cuda.current_stream(torch.cuda.current_device())  # far quicker than without the index
    for attempt in range(_MOST_ATTEMPTS):
        if attempt:
            torch.cuda._sleep(_FIRST_DELAY_CYCLES << attempt)
        prepare()
        with measure_clock(clocked) as mhz:
            start.record(stream)
            work()
            end.record(stream)
            # A GPU that is already past the start may have waited for the host, and that wait would be timed.
            was_late = start.query()
        if not was_late:
            break

    def read() -> Sample:
        (stream if clocked else end).synchronize()
        us = float(start.elapsed_time(end)) * 1000
        return Sample(us / calls, mhz(us))

    return read


def settle_launch_gap() -> None:
    """Bring the gap between a graph's kernels to its wider size.

    Launches on a second stream widen it by 0.35 µs, and any process that comes to the GPU or leaves narrows it again.
    That would move a small kernel by a quarter, depending on what had happened before.
    """
    index = torch.cuda.current_device()
    _use_both_streams(index)
    _launch_on(torch.cuda.default_stream(index), _LATER_LAUNCHES)


@cache
def _use_both_streams(device_index: int) -> None:
    for stream in (torch.cuda.current_stream(), torch.cuda.default_stream(device_index)):
        _launch_on(stream, _FIRST_LAUNCHES)


def _launch_on(stream: torch.cuda.Stream, count: int) -> None:
    with torch.cuda.stream(stream):
        for _ in range(count):
            torch.cuda._sleep(0)  # the cheapest launch
    stream.synchronize()
