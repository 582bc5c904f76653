"""Takes the fingerprint of the work that a script has just timed, by calling it once more."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from kernelgauge_runners.timers.cuda_driver import Launch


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
