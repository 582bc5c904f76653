"""Hooks `triton.testing`: the cells of `perf_report`, and the samples of its timers.

Under `--retime`, a call of one of those timers is answered with `cupti-cold`.

A report is named by its `plot_name`, or else as `file.function`. A line whose name has a unit, such as `Time (ms)`,
keeps that unit whatever the `ylabel` says.
"""

from __future__ import annotations

import functools
import inspect
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from kernelgauge_runners.capture.inside.params import as_name, is_anonymous
from kernelgauge_runners.capture.inside.recorder import (
    OpenCell,
    Report,
    current_recorder,
    numbers_in,
    rank_and_world_size,
    uses_gpu,
)
from kernelgauge_runners.capture.journal import Timing
from kernelgauge_runners.evidence.triton_code import identify, watch_kernel_loads
from kernelgauge_runners.timers import CUPTI_COLD, REVISIONS

Function = Callable[..., Any]

_TIMERS = ("do_bench", "do_bench_cudagraph", "do_bench_proton", "do_bench_cudagraph_proton")
_TUNERS = re.compile(r"(^|\.)autotuner(\.|$)|^torch\._inductor\.")


def install(testing: ModuleType) -> None:
    recorder = current_recorder()
    if hasattr(getattr(testing, "Mark", None), "_run"):
        testing.Mark._run = _capturing(testing.Mark._run)
        recorder.report_types.append(testing.Mark)
    else:
        recorder.note("This version of Triton has no Mark._run, so perf_report cannot be captured.")
    if hasattr(testing, "_summarize_statistics"):
        vars(testing)["_summarize_statistics"] = _keeping_samples(testing._summarize_statistics)
    for name in _TIMERS:
        if hasattr(testing, name):
            setattr(testing, name, _watched(testing, name))
    if recorder.instructions.retime:
        watch_kernel_loads()


def _capturing(run: Function) -> Function:
    @functools.wraps(run)
    def run_and_capture(mark: Any, bench: Any, *args: Any, **kwargs: Any) -> Any:
        plot_name, function = str(bench.plot_name or ""), mark.fn
        if save_path := args[0] if args else kwargs.get("save_path"):
            Path(save_path, f"{plot_name}.csv").parent.mkdir(parents=True, exist_ok=True)  # Triton does so too late
        report = current_recorder().report_of(bench, function, plot_name, str(bench.ylabel or ""))
        mark.fn = functools.partial(_measure_cell, function, bench, report)
        try:
            return run(mark, bench, *args, **kwargs)
        finally:
            mark.fn = function

    return run_and_capture


def _measure_cell(function: Function, bench: Any, report: Report, /, **arguments: Any) -> Any:
    recorder = current_recorder()
    params = {name: value for name, value in arguments.items() if name != bench.line_arg}
    line = arguments[bench.line_arg]
    name = next((name for one, name in zip(bench.line_vals, bench.line_names, strict=False) if one is line), line)
    cell = recorder.select(report, params, as_name(name if is_anonymous(line) else line))
    if cell is None:
        return math.nan
    with recorder.measuring(replace(report, line_name=as_name(name)), cell) as current, _tuning():
        returned = function(**arguments)
        if isinstance(returned, Iterator):
            returned = tuple(returned)  # such as map(gbps, times), which Triton has yet to read
        current.outcome = current.measured(numbers_in(returned))
    return returned


def _watched(testing: ModuleType, name: str) -> Function:
    timer = getattr(testing, name)
    signature = inspect.signature(timer)

    @functools.wraps(timer)
    def watched_timer(*args: Any, **kwargs: Any) -> Any:
        current = _calling_cell()
        if current is None:
            return timer(*args, **kwargs)
        if current_recorder().instructions.retime and hasattr(testing, "_summarize_statistics"):
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            if (retimed := _retime(current, bound.arguments, functools.partial(_summarize, testing))) is not None:
                return retimed
        current.timers.append(name)
        return timer(*args, **kwargs)

    return watched_timer


def _summarize(testing: ModuleType, samples: list[float], *how: Any) -> Any:
    if hasattr(testing, "_quantile"):
        return testing._summarize_statistics(samples, *how)
    torch = sys.modules["torch"]  # up to 3.2, Triton has no quantiles of its own and uses torch's
    return testing._summarize_statistics(torch.tensor(samples, dtype=torch.float), *how)


def _keeping_samples(summarize: Function) -> Function:
    @functools.wraps(summarize)
    def summarize_and_keep(times: Any, *args: Any, **kwargs: Any) -> Any:
        summary = summarize(times, *args, **kwargs)
        if current := _calling_cell():
            samples = numbers_in(times.tolist() if hasattr(times, "tolist") else times)
            current.timings.append(
                Timing(samples, [] if summary is times or summary == samples else numbers_in(summary))
            )
        return summary

    return summarize_and_keep


def _calling_cell() -> OpenCell | None:
    """Return the open cell, unless it is an autotuner that has called the timer."""
    current = current_recorder().open_cell
    frame: FrameType | None = sys._getframe()
    while current and frame and frame.f_code is not _measure_cell.__code__:
        if _TUNERS.search(frame.f_globals.get("__name__") or ""):
            return None
        frame = frame.f_back
    return current


def _tuning() -> AbstractContextManager[None]:
    """Return a context in which, under `--retime`, a cell's autotuners choose under steady conditions too."""
    if not current_recorder().instructions.retime or rank_and_world_size()[1] > 1 or "torch" not in sys.modules:
        return nullcontext()

    from kernelgauge_runners.timers.autotuning import clear_autotuned_configs, steady_autotuning

    clear_autotuned_configs()
    return steady_autotuning()


def _retime(current: OpenCell, arguments: Mapping[str, Any], summarize: Callable[..., Any]) -> Any:
    """Time a call with the profiler, and return what Triton's timer would. Return None if that is not possible."""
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
    if rank_and_world_size()[1] > 1:
        # Each would stop after its own number of calls, and a collective would hang.
        return "in a run with several ranks"
    return None if uses_gpu() else "in a process that does not use a GPU"
