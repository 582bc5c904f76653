"""Takes the fingerprint of the work that a script has just timed, by calling it once more."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from kernelgauge_runners.capture.inside.recorder import OpenCell, rank_and_world_size, uses_gpu
from kernelgauge_runners.timers.cuda_driver import Launch


def obstacle() -> str | None:
    """Return where kernelgauge makes no calls of its own, if that is here."""
    if rank_and_world_size()[1] > 1:
        # Each would stop after its own number of calls, and a collective would hang.
        return "in a run with several ranks"
    return None if uses_gpu() else "in a process that does not use a GPU"


def fingerprint_cell(
    current: OpenCell,
    function: Callable[[], object] | None,
    prepare: Callable[[], object] = lambda: None,
    profiled: Sequence[Launch] = (),
    timer: str = "",
) -> None:
    """Call it before the timer joins the cell's. A second timer leaves no fingerprint, as either may be reported."""
    current.fingerprint = None
    if function and not (current.timers or obstacle()):
        current.fingerprint = take_fingerprint(function, prepare, profiled, timer)


def take_fingerprint(
    function: Callable[[], object], prepare: Callable[[], object], profiled: Sequence[Launch] = (), timer: str = ""
) -> dict[str, Any] | None:
    """`profiled` are the launches as torch's profiler saw them, if it timed the call. Otherwise `timer` did."""
    # Nothing here may end the script: it has its timing, and did not ask for another call.
    with suppress(Exception):
        from kernelgauge_runners.evidence.fingerprint import fingerprint_of
        from kernelgauge_runners.evidence.launches import counting, is_counted, launches_of
        from kernelgauge_runners.timers.autotuning import record_configs, with_configs

        if is_counted():
            prepare()
            with counting():
                function()
            return None
        with record_configs() as configs:
            launches = launches_of(function, prepare, profiled, in_graph="graph" in timer)
        return fingerprint_of(with_configs(launches, configs)) if launches else None
    return None
