"""Hooks SGLang's `marker` module: the cells of its benchmarks, and the samples of its timer.

Both `sglang.kernels.jit.benchmark.marker` and `sglang.jit_kernel.benchmark.marker` are hooked. A cell keeps its
samples, its bytes and FLOPs, its fingerprint, and the reason of a `skip`.
"""

from __future__ import annotations

import functools
import sys
from types import ModuleType
from typing import Any

from kernelgauge_runners.capture.hooks.fingerprints import fingerprint_cell
from kernelgauge_runners.capture.hooks.patching import Function, bind
from kernelgauge_runners.capture.inside.params import as_name
from kernelgauge_runners.capture.inside.recorder import Report, current_recorder, numbers_in, outcome_of
from kernelgauge_runners.capture.journal import Timing


def install(marker: ModuleType) -> None:
    if not (hasattr(getattr(marker, "Benchmark", None), "run") and hasattr(marker, "BenchSkip")):
        current_recorder().note(_unknown_layout(marker))
        return
    marker.Benchmark.run = _capturing(marker, marker.Benchmark.run)
    current_recorder().report_types.append(marker.Benchmark)
    if hasattr(marker, "do_bench"):
        home = sys.modules.get(marker.do_bench.__module__, marker)  # since SGLang 1.0, a module of the package
        vars(marker)["do_bench"] = vars(home)["do_bench"] = _watched(marker.do_bench)
    if hasattr(marker, "_process_metrics"):
        vars(marker)["_process_metrics"] = _keeping_samples(marker._process_metrics)


def _unknown_layout(marker: ModuleType) -> str:
    return f"This version of {marker.__name__} has a layout that cannot be captured."


def _capturing(marker: ModuleType, run: Function) -> Function:
    @functools.wraps(run)
    def run_and_capture(bench: Any, *args: Any, **kwargs: Any) -> Any:
        if not (hasattr(bench, "_fn") and hasattr(bench, "_line_arg")):
            current_recorder().note(_unknown_layout(marker))
            return run(bench, *args, **kwargs)
        function = bench._fn
        report = current_recorder().report_of(bench, function, name="", label="us")
        bench._fn = functools.wraps(function)(
            functools.partial(_measure_cell, function, bench._line_arg, marker.BenchSkip, report)
        )
        try:
            return run(bench, *args, **kwargs)
        finally:
            bench._fn = function

    return run_and_capture


def _measure_cell(function: Function, line_arg: str, skip: type[Exception], report: Report, /, **arguments: Any) -> Any:
    recorder = current_recorder()
    params = {name: value for name, value in arguments.items() if name != line_arg}
    cell = recorder.select(report, params, as_name(arguments[line_arg]))
    if cell is None:
        raise skip("left out by the filter")
    with recorder.measuring(report, cell) as current:
        try:
            result = function(**arguments)
        except skip as skipped:
            current.outcome = outcome_of(skipped, "skipped")
            raise
        if samples := _milliseconds(getattr(result, "samples", None)):  # since SGLang 1.0
            current.timings.append(Timing(samples, _milliseconds(result.times)))
        current.outcome = current.measured(
            [seconds * 1e6 for seconds in numbers_in(result.times)],
            bytes_moved=_amount(result, "memory_footprint"),
            flops=_amount(result, "flops"),
        )
    return result


def _milliseconds(seconds: object) -> list[float]:
    return [one * 1000 for one in numbers_in(seconds)]


def _amount(result: object, name: str) -> float | None:
    return next((amount for amount in numbers_in(getattr(result, name, None)) if amount > 0), None)


def _watched(do_bench: Function) -> Function:
    @functools.wraps(do_bench)
    def watched_timer(*args: Any, **kwargs: Any) -> Any:
        if not (current := current_recorder().open_cell):
            return do_bench(*args, **kwargs)
        result, given = do_bench(*args, **kwargs), bind(do_bench, args, kwargs)
        timer = "marker-graph" if given.get("use_cuda_graph", True) else "marker-eager"
        function = next(iter(given.values()))
        call = functools.partial(function, *given.get("input_args", ()), **given.get("input_kwargs", {}))
        with sys.modules["torch"].cuda.stream(given.get("stream")):
            fingerprint_cell(current, call, timer=timer)
        current.timers.append(timer)
        return result

    return watched_timer


def _keeping_samples(process_metrics: Function) -> Function:
    @functools.wraps(process_metrics)
    def process_and_keep(times: Any, *args: Any, **kwargs: Any) -> Any:
        summary = process_metrics(times, *args, **kwargs)
        if current := current_recorder().open_cell:
            current.timings.append(Timing(numbers_in(times), _milliseconds(summary)))
        return summary

    return process_and_keep
