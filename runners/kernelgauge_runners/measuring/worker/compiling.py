"""Detects that a call has compiled something, and compiles cells ahead to fill the caches on disk."""

from __future__ import annotations

import resource
import sys
import time
from contextlib import suppress
from functools import cache

import torch

from kernelgauge.suite import Skip
from kernelgauge_runners.measuring.worker.fresh_state import begin_case, restoring_settings, seed
from kernelgauge_runners.planning.suites import PlannedCell
from kernelgauge_runners.timers.copies import Inputs
from kernelgauge_runners.timers.workload import synchronize, warm_up

_COMPILER_SECONDS = 0.01  # more than asking a compiler for its version takes
_SPARE_BYTES = 2**30


class CompileMeter:
    """Detects compilation: Triton, nvcc and C++ builds run a child process, and Inductor counts its cache misses."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._in_children = _seconds_in_children()
        self._misses = _inductor_misses()

    def seconds(self) -> float:
        """Return the time since the meter was made if anything was compiled meanwhile, or else 0."""
        compiled = _seconds_in_children() - self._in_children > _COMPILER_SECONDS or _inductor_misses() > self._misses
        return time.monotonic() - self._started if compiled else 0.0


def compile_cell(planned: PlannedCell, device: str) -> None:
    _keep_tuning_off_disk()
    benchmark, cell = planned.benchmark, planned.cell
    begin_case(device)
    seed(cell, device)
    with restoring_settings(), suppress(Skip):
        warm_up(benchmark.make_function(cell, device), Inputs(benchmark.make_case(cell, device)))
    synchronize(device)
    if device == "cuda" and torch.cuda.memory_reserved() > _SPARE_BYTES:
        torch.cuda.empty_cache()  # the other compiling workers share the card


@cache
def _keep_tuning_off_disk() -> None:
    """Stop autotuners from caching their choice, which is random while other workers share the GPU."""

    def save(*args: object, **kwargs: object) -> None:
        """Inductor pickles this method by its name into the cached graph, for other processes to look up."""

    if not (torch.version.cuda or torch.version.hip):
        return
    with suppress(ImportError):
        from triton.runtime.autotuner import Autotuner

        Autotuner.check_disk_cache = lambda self, key, configs, tune: tune()
    with suppress(ImportError):
        from torch._inductor.runtime.autotune_cache import AutotuneCache

        AutotuneCache.save = save


def _seconds_in_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _inductor_misses() -> int:
    utilities = sys.modules.get("torch._dynamo.utils")
    return int(utilities.counters["inductor"]["fxgraph_cache_miss"]) if utilities else 0
