"""Times the GPU's work between two events."""

from __future__ import annotations

from collections.abc import Callable

import torch

from kernelgauge_runners.timers.sampling import Sample
from kernelgauge_runners.timers.sm_clock import clocking

_FIRST_DELAY_CYCLES = 100_000
_MOST_ATTEMPTS = 8


def between_events(
    prepare: Callable[[], object], work: Callable[[], object], calls: int, *, clocked: bool
) -> Callable[[], Sample]:
    """Queues a sample. The function that is returned waits for it."""
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    stream = torch.cuda.current_stream(torch.cuda.current_device())  # far quicker than without the index
    for attempt in range(_MOST_ATTEMPTS):
        if attempt:
            torch.cuda._sleep(_FIRST_DELAY_CYCLES << attempt)
        prepare()
        with clocking(clocked) as mhz:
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
