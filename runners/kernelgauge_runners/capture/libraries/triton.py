"""Hooks `triton.testing`: its timers, and the cells of `perf_report`.

A report is named by its `plot_name`, or else as `file.function`. A line whose name has a unit, such as `Time (ms)`,
keeps that unit whatever the `ylabel` says. A report's function may also be called without Triton's runner, and then
return a dict keyed by unit.
"""

from __future__ import annotations

import functools
import inspect
import math
import statistics
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from kernelgauge.document.units import TIME, parse_unit
from kernelgauge_runners.capture import hooks
from kernelgauge_runners.capture.hooks.patching import Function, bind
from kernelgauge_runners.capture.hooks.retiming import steady_tuning
from kernelgauge_runners.capture.hooks.timers import running_call
from kernelgauge_runners.capture.inside.params import as_name, is_anonymous
from kernelgauge_runners.capture.inside.recorder import OpenCell, Report, current_recorder, numbers_in
from kernelgauge_runners.capture.journal import Outcome, Timing
from kernelgauge_runners.capture.naming.stack import is_tuning
from kernelgauge_runners.evidence.triton_code import watch_kernel_loads

_TIMERS = ("do_bench", "do_bench_cudagraph", "do_bench_proton", "do_bench_cudagraph_proton")

_returned_keys: dict[Function, list[Any]] = {}


def install(testing: ModuleType) -> None:
    recorder = current_recorder()
    if hasattr(getattr(testing, "Mark", None), "_run"):
        hooks.replace(testing.Mark, "_run", _run_report)
        hooks.replace(testing.Mark, "__init__", _declare_report)
        recorder.report_types.append(testing.Mark)
    else:
        recorder.note("This version of Triton has no Mark._run, so perf_report cannot be captured.")
    if hasattr(testing, "_summarize_statistics"):
        hooks.replace(testing, "_summarize_statistics", _keep_samples)
    for name in _TIMERS:
        if hasattr(testing, name):
            hooks.watch_timer(testing, name, _DoBench)
    watch_kernel_loads()


class DoBench(hooks.TimerCall):
    """A timer with the arguments of Triton's `do_bench`, which other libraries have taken over."""

    def read(self, returned: Any) -> list[hooks.Reading]:
        numbers = numbers_in(returned)
        if quantiles := self.arguments.get("quantiles"):
            return [hooks.Reading(min(zip(quantiles, numbers, strict=False), key=lambda pair: abs(pair[0] - 0.5))[1])]
        return list(super().read(returned))

    def function(self) -> Callable[[], object] | None:
        return self.arguments.get("fn") if hasattr(sys.modules.get("triton.testing"), "_summarize_statistics") else None

    def prepare(self) -> None:
        for tensor in self.arguments.get("grad_to_none") or ():
            tensor.grad = None

    def answer(self, samples: list[float]) -> Any:
        testing, times = sys.modules["triton.testing"], samples
        if not hasattr(testing, "_quantile"):  # up to 3.2, Triton has no quantiles of its own and uses torch's
            times = sys.modules["torch"].tensor(samples, dtype=sys.modules["torch"].float)
        how = self.arguments.get("quantiles"), self.arguments.get("return_mode", "mean")
        return testing._summarize_statistics(times, *how)


class _DoBench(DoBench):
    names_report_series = True


def _keep_samples(summarize: Function, times: Any, /, *args: Any, **kwargs: Any) -> Any:
    summary = summarize(times, *args, **kwargs)
    samples = numbers_in(times.tolist() if hasattr(times, "tolist") else times)
    timing = Timing(samples, [] if summary is times or summary == samples else numbers_in(summary))
    if call := running_call():
        if sys._getframe(2).f_globals.get("__name__") in (call.module, __name__):  # and not the work that it times
            call.timing = timing
    elif (current := current_recorder().open_cell) and not is_tuning():  # a script's own copy of a timer
        current.timings.append(timing)
    return summary


def _run_report(run: Function, mark: Any, bench: Any, /, *args: Any, **kwargs: Any) -> Any:
    declared = mark.fn
    if save_path := args[0] if args else kwargs.get("save_path"):
        folder = Path(save_path, f"{bench.plot_name or ''}.csv").parent
        folder.mkdir(parents=True, exist_ok=True)  # Triton does so too late
    function = getattr(declared, "kernelgauge_function", declared)
    mark.fn = functools.partial(_measure_cell, function, bench, _report(bench, function))
    try:
        return run(mark, bench, *args, **kwargs)
    finally:
        mark.fn = declared


def _declare_report(initialise: Function, mark: Any, /, *args: Any, **kwargs: Any) -> None:
    initialise(mark, *args, **kwargs)
    function = mark.fn

    @functools.wraps(function)
    def call_without_runner(*args: Any, **kwargs: Any) -> Any:
        try:
            arguments = bind(function, args, kwargs) if args else kwargs
        except TypeError:
            arguments = {}
        is_inner = current_recorder().open_cell or running_call()
        bench = None if is_inner else _benchmark_of(mark, arguments, sys._getframe(1).f_locals)
        if bench is None:
            return function(*args, **kwargs)
        given = list(inspect.signature(function).parameters)[: len(args)]
        arguments = {name: arguments[name] for name in given} | kwargs
        return _measure_cell(function, bench, _report(bench, function), **arguments, _is_direct=True)

    vars(call_without_runner)["kernelgauge_function"] = function
    mark.fn = call_without_runner


def _benchmark_of(mark: Any, arguments: Mapping[str, Any], variables: Mapping[str, Any]) -> Any:
    """Return the report that a call belongs to: the only one that fits it, or else the one that the caller holds."""
    declared = mark.benchmarks if isinstance(mark.benchmarks, list | tuple) else [mark.benchmarks]
    fitting = [
        bench
        for bench in declared
        if bench.line_arg in arguments
        and all(name in arguments and as_name(arguments[name]) == as_name(one) for name, one in bench.args.items())
    ]
    held = [bench for bench in fitting if any(bench is value for value in variables.values())]
    return next(iter(held or fitting), None)


def _report(bench: Any, function: Function) -> Report:
    return current_recorder().report_of(bench, function, str(bench.plot_name or ""), str(bench.ylabel or ""))


def _measure_cell(function: Function, bench: Any, report: Report, /, _is_direct: bool = False, **arguments: Any) -> Any:
    recorder = current_recorder()
    params = {name: value for name, value in arguments.items() if name != bench.line_arg}
    line = arguments[bench.line_arg]
    name = next((name for one, name in zip(bench.line_vals, bench.line_names, strict=False) if one is line), line)
    cell = recorder.select(report, params, as_name(name if is_anonymous(line) else line))
    if cell is None:
        return _left_out(function, arguments) if _is_direct else math.nan
    report = replace(report, line_name=as_name(name))
    with recorder.measuring(report, cell) as current, steady_tuning():
        returned = function(**arguments)
        if isinstance(returned, Iterator):
            returned = tuple(returned)  # such as map(gbps, times), which Triton has yet to read
        outcomes = _by_unit(returned, current) if isinstance(returned, Mapping) else []
        current.outcome, *others = outcomes or [current.measured(numbers_in(returned))]
    for outcome in others:
        recorder.store(report, cell, outcome)
    return returned


def _left_out(function: Function, arguments: Mapping[str, Any]) -> Any:
    """Answer a caller whose expectations are unknown until the function has run once."""
    if function in _returned_keys:
        return dict.fromkeys(_returned_keys[function], math.nan)
    with current_recorder().ignoring_timers():
        returned = function(**arguments)
    if isinstance(returned, Mapping):
        _returned_keys[function] = list(returned)
    return returned


def _by_unit(returned: Mapping[Any, Any], current: OpenCell) -> list[Outcome]:
    """Return an outcome for each kind of quantity among the keys. A rounded time gets its digits back."""
    found: dict[object, Outcome] = {}
    for key, value in returned.items():
        unit, values = parse_unit(str(key)), numbers_in(value)
        if unit.dimension is TIME and values:
            values = [_unrounded(values[0], current.timings, 1000 / unit.scale)]
        if unit.dimension and unit.dimension not in found:
            found[unit.dimension] = current.measured(values, unit=str(key))
    return list(found.values())


def _unrounded(value: float, timings: list[Timing], per_millisecond: float) -> float:
    times = [time for one in timings if one.samples for time in one.summary or [statistics.median(one.samples)]]
    exact = (time * per_millisecond for time in reversed(times))
    return next((time for time in exact if any(round(time, digits) == value for digits in range(1, 7))), value)
