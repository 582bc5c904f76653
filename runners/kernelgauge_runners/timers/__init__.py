"""The timers. When a change of method moves what a timer reads, its revision goes up.

This file needs no torch; the modules beside it do.
"""

from __future__ import annotations

from collections.abc import Sequence

from kernelgauge.errors import UserError

GRAPH_COLD = "graph-cold"
GRAPH_WARM = "graph-warm"
CUPTI_COLD = "cupti-cold"
SUSTAINED = "sustained"
HOST = "host"
CPU_WALL = "cpu-wall"

# Each device's default comes first.
TIMERS = {"cuda": (GRAPH_COLD, GRAPH_WARM, HOST, CUPTI_COLD, SUSTAINED), "cpu": (CPU_WALL,)}
REVISIONS = {GRAPH_COLD: 2, GRAPH_WARM: 2, HOST: 2, CUPTI_COLD: 2, SUSTAINED: 1, CPU_WALL: 2}
PEAK_MEMORY_REVISION = 2
# These come after the others, in this order: the profiler can slow its process, and sustained load heats the card.
LATE_TIMERS = (CUPTI_COLD, SUSTAINED)


def check_timer_names(names: Sequence[str]) -> None:
    known = [name for of_device in TIMERS.values() for name in of_device]
    for name in names:
        if name not in known:
            raise UserError(f"There is no timer called {name!r}; choose from {', '.join(known)}.")


def choose_timers(names: Sequence[str], device: str) -> tuple[str, ...]:
    for name in names:
        if name not in TIMERS[device]:
            raise UserError(f"The timer {name} does not work on {device}; choose from {', '.join(TIMERS[device])}.")
    return tuple(dict.fromkeys(names)) or TIMERS[device][:1]


def metric_of(timer: str) -> str:
    return "launch_time" if timer == HOST else "latency"
