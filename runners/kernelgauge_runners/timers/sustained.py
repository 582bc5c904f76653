"""The `sustained` timer: the time and the energy of a call while the card does nothing else, and never rests."""

from __future__ import annotations

import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol, TypeVar

import torch

from kernelgauge_runners.timers.clock import measure_clock
from kernelgauge_runners.timers.gpu import settle_launch_gap

_Item = TypeVar("_Item")

# The card takes most of a second to find the clock that its power limit allows, and then corrects it once a second.
_WARM_UP_SECONDS = 1.0
_SECONDS = 2.0
_WINDOWS = 4
_BATCH_US = 10_000
_BATCHES_AHEAD = 4
_POLL_SECONDS = 0.02  # the energy counter advances every 0.1 s

_Batch = list[tuple[torch.cuda.Event, torch.cuda.Event]]


class Replayable(Protocol):
    calls: int

    @property
    def needs_restoring(self) -> bool: ...

    def restore(self) -> None: ...

    def replay(self) -> None: ...


@dataclass(frozen=True)
class Sustained:
    """The mean time of a call, and the card's mean power, in each of a few windows. `watts` may be empty."""

    us: list[float]
    watts: list[float]
    mean_watts: float | None
    mhz: float | None


def sustain(calls: Replayable, joules: Callable[[], float | None]) -> Sustained:
    """Replay the calls without a break, and measure time and power. `joules` reads the card's energy counter."""
    settle_launch_gap()
    load = _Load(calls)
    load.run_for(_WARM_UP_SECONDS)
    stopped = threading.Event()
    # On a thread, since a reading can take 20 ms, in which the GPU would run out of work.
    with ThreadPoolExecutor(1) as thread:
        polling = thread.submit(_poll, joules, stopped)
        try:
            with measure_clock() as mhz:
                times = load.run_for(_SECONDS)
        finally:
            stopped.set()
    torch.cuda.synchronize()
    readings = polling.result()
    return Sustained(
        us=[statistics.fmean(window) for window in _windows(times)],
        watts=[mean_power(window) for window in _windows(readings) if len(window) > 1],
        mean_watts=mean_power(readings) if len(readings) > 1 else None,
        mhz=mhz(None),
    )


def mean_power(readings: Sequence[tuple[float, float]]) -> float:
    """Watts, from (seconds, joules). The counter is a staircase, so the slope of a fit is truer than its two ends."""
    return statistics.linear_regression(*zip(*readings, strict=True)).slope


def _windows(items: list[_Item]) -> list[list[_Item]]:
    count = min(_WINDOWS, len(items))
    return [items[len(items) * index // count : len(items) * (index + 1) // count] for index in range(count)]


def _poll(joules: Callable[[], float | None], stopped: threading.Event) -> list[tuple[float, float]]:
    readings = []
    while not stopped.wait(_POLL_SECONDS):
        if (reading := joules()) is not None:
            readings.append((time.monotonic(), reading))
    return readings


class _Load:
    """Keeps a few batches of replays queued. Restoring what they overwrite is not timed."""

    def __init__(self, calls: Replayable) -> None:
        self._calls = calls
        self._queued: deque[_Batch] = deque()
        self._replays = 1
        replay_us = min(self._time(self._queue()) for _ in range(2)) * calls.calls
        self._replays = max(int(_BATCH_US / max(replay_us, 1)), 1)

    def run_for(self, seconds: float) -> list[float]:
        """Microseconds a call, in each batch that has ended meanwhile."""
        times: list[float] = []
        end = time.monotonic() + seconds
        while time.monotonic() < end or not times:
            self._queued.append(self._queue())
            if len(self._queued) > _BATCHES_AHEAD:
                times.append(self._time(self._queued.popleft()))
        return times

    def _queue(self) -> _Batch:
        stretches, replays = (self._replays, 1) if self._calls.needs_restoring else (1, self._replays)
        batch = [(torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)) for _ in range(stretches)]
        for start, end in batch:
            self._calls.restore()
            start.record()
            for _ in range(replays):
                self._calls.replay()
            end.record()
        return batch

    def _time(self, batch: _Batch) -> float:
        batch[-1][1].synchronize()
        return 1000 * float(sum(start.elapsed_time(end) for start, end in batch)) / self._replays / self._calls.calls
