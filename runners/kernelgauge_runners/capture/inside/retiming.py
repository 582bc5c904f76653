"""Answers a call of one of Triton's timers with `cupti-cold`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from kernelgauge_runners.capture.inside import process
from kernelgauge_runners.capture.inside.recorder import OpenCell, current_recorder
from kernelgauge_runners.evidence.triton_code import identify
from kernelgauge_runners.timers import CUPTI_COLD, REVISIONS


def tuning() -> AbstractContextManager[None]:
    """Under `--retime`, the autotuners that run within a cell choose under steady conditions too."""
    if not current_recorder().instructions.retime or process.rank_and_world_size()[1] > 1 or "torch" not in sys.modules:
        return nullcontext()

    from kernelgauge_runners.timers.autotuning import clear_autotuned_configs, steady_autotuning

    clear_autotuned_configs()
    return steady_autotuning()


def retime(current: OpenCell, arguments: Mapping[str, Any], summarize: Callable[..., Any]) -> Any:
    """What Triton's timer returns for these arguments, or None if it has to do the work itself."""
    if obstacle := _obstacle():
        current_recorder().note(f"--retime leaves Triton's timers alone {obstacle}.")
        return None

    from kernelgauge_runners.timers.autotuning import record_configs, with_configs
    from kernelgauge_runners.timers.cupti import NoGpuWorkError, time_with_cupti

    def clear_gradients() -> None:
        for tensor in arguments.get("grad_to_none") or ():
            tensor.grad = None

    try:
        profiled = time_with_cupti(arguments["fn"], clear_gradients)
    except NoGpuWorkError:
        current_recorder().note(
            f"--retime leaves Triton's timers alone where the profiler sees no GPU work, in {current.began.benchmark}."
        )
        return None
    with suppress(ImportError):  # an interpreter without pydantic
        from kernelgauge_runners.evidence.fingerprint import fingerprint_of

        clear_gradients()
        with record_configs() as configs:
            launches = identify(profiled.launches, arguments["fn"])
        fingerprint = fingerprint_of(with_configs(launches, configs)).model_dump()
        current.fingerprint = None if current.timers else fingerprint  # of two calls, either may be the one reported

    samples = [microseconds / 1000 for microseconds in profiled.timing.samples]
    current.sm_clock_mhz = None if current.timers else profiled.timing.mhz
    current.unsteady = current.unsteady or profiled.timing.unsteady
    current.timer_revision = REVISIONS[CUPTI_COLD]
    current.timers.append(CUPTI_COLD)
    return summarize(samples, arguments.get("quantiles"), arguments.get("return_mode", "mean"))


def _obstacle() -> str | None:
    if process.rank_and_world_size()[1] > 1:
        # Each would stop after its own number of calls, and a collective would hang.
        return "in a run with several ranks"
    return None if process.uses_gpu() else "in a process that does not use a GPU"
