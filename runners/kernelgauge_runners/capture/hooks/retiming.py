"""`--retime`: answers a call of a script's timer with `cupti-cold`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kernelgauge_runners.capture.hooks import fingerprints
from kernelgauge_runners.capture.inside.recorder import OpenCell, current_recorder, rank_and_world_size
from kernelgauge_runners.timers import CUPTI_COLD, REVISIONS


@contextmanager
def steady_tuning() -> Iterator[None]:
    """Within the block, under `--retime`, a cell's autotuners choose under steady conditions too."""
    if not current_recorder().instructions.retime or rank_and_world_size()[1] > 1 or "torch" not in sys.modules:
        yield
        return

    from kernelgauge_runners.timers.autotuning import clear_autotuned_configs, steady_autotuning

    clear_autotuned_configs()
    try:
        with steady_autotuning():
            yield
    finally:
        _release_memory()


def retime(
    current: OpenCell, function: Callable[[], object], prepare: Callable[[], object] = lambda: None
) -> list[float] | None:
    """Time a call for a cell, and return the samples in milliseconds. Return None if that is not possible."""
    if reason := fingerprints.obstacle():
        decline(reason)
        return None

    from kernelgauge_runners.timers.cupti import NoGpuWorkError, time_with_cupti

    try:
        profiled = time_with_cupti(function, prepare)
    except NoGpuWorkError:
        decline(f"where the profiler sees no GPU work, in {current.began.benchmark}")
        return None
    finally:
        _release_memory()
    fingerprints.fingerprint_cell(current, function, prepare, profiled.launches)
    current.sm_clock_mhz = None if current.timers else profiled.timing.mhz
    current.unsteady = current.unsteady or profiled.timing.unsteady
    current.timer_revision = REVISIONS[CUPTI_COLD]
    current.timers.append(CUPTI_COLD)
    return [microseconds / 1000 for microseconds in profiled.timing.samples]


def _release_memory() -> None:
    """Free what flushing the cache took, or it would count in the peak memory that the script measures next."""
    if timers := sys.modules.get("kernelgauge_runners.timers.gpu"):
        timers.release_flush_buffer()


def decline(reason: str) -> None:
    current_recorder().note(f"--retime leaves the script's timers alone {reason}.")
