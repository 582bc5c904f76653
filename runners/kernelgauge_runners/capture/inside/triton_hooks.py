"""Hooks in `triton.testing`: the cells of `perf_report`, and what the timers saw."""

from __future__ import annotations

import functools
import inspect
import math
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from kernelgauge_runners.capture.inside.params import as_name, is_anonymous
from kernelgauge_runners.capture.inside.recorder import OpenCell, Report, current_recorder, numbers_in
from kernelgauge_runners.capture.inside.retiming import retime, tuning
from kernelgauge_runners.capture.journal import Outcome, Timing
from kernelgauge_runners.evidence.triton_code import watch_kernel_loads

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
    with recorder.measuring(replace(report, line_name=as_name(name)), cell) as current, tuning():
        returned = function(**arguments)
        if isinstance(returned, Iterator):
            returned = tuple(returned)  # such as map(gbps, times), which Triton has yet to read
        current.outcome = Outcome(
            values=numbers_in(returned),
            timer=current.timer,
            timings=current.timings,
            fingerprint=current.fingerprint,
            timer_revision=current.timer_revision,
            sm_clock_mhz=current.sm_clock_mhz,
            unsteady=current.unsteady,
        )
    return returned


def _watched(testing: ModuleType, name: str) -> Function:
    timer = getattr(testing, name)
    signature = inspect.signature(timer)

    @functools.wraps(timer)
    def watched_timer(*args: Any, **kwargs: Any) -> Any:
        current = _cell_that_asks()
        if current is None:
            return timer(*args, **kwargs)
        if current_recorder().instructions.retime and hasattr(testing, "_summarize_statistics"):
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            if (retimed := retime(current, bound.arguments, functools.partial(_summarize, testing))) is not None:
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
        if current := _cell_that_asks():
            samples = numbers_in(times.tolist() if hasattr(times, "tolist") else times)
            current.timings.append(
                Timing(samples, [] if summary is times or summary == samples else numbers_in(summary))
            )
        return summary

    return summarize_and_keep


def _cell_that_asks() -> OpenCell | None:
    """The open cell, unless it is an autotuner that uses the timer."""
    current = current_recorder().open_cell
    frame: FrameType | None = sys._getframe()
    while current and frame and frame.f_code is not _measure_cell.__code__:
        if _TUNERS.search(frame.f_globals.get("__name__") or ""):
            return None
        frame = frame.f_back
    return current
