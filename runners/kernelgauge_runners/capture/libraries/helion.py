"""Hooks Helion's `run_example`, which checks and times several providers in one call, and its `do_bench`.

The harness names the providers, and the rest of the name comes from the stack, as for a bare timer call.
"""

from __future__ import annotations

import math
import statistics
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from types import ModuleType
from typing import Any

from kernelgauge_runners.capture import hooks
from kernelgauge_runners.capture.hooks.fingerprints import fingerprint_cell
from kernelgauge_runners.capture.hooks.patching import Function, bind
from kernelgauge_runners.capture.hooks.retiming import retime
from kernelgauge_runners.capture.hooks.timers import name_from_stack, report_for
from kernelgauge_runners.capture.inside.params import as_name
from kernelgauge_runners.capture.inside.recorder import OpenCell, current_recorder, numbers_in, outcome_of
from kernelgauge_runners.capture.libraries.triton import DoBench

_untimed: list[Iterator[OpenCell | None]] = []  # the running example's cells, in the order that it times them
_samples: dict[int, list[float]] = {}


def install(module: ModuleType) -> None:
    if module.__name__.endswith("benchmarking"):
        hooks.watch_timer(module, "do_bench", _DoBench)
        return
    hooks.replace(module, "run_example", _run_example)
    if hasattr(module, "interleaved_bench"):
        hooks.replace(module, "interleaved_bench", _time_together)
        hooks.replace(module, "do_bench", _time_alone)


class _DoBench(DoBench):
    def method(self) -> str:
        return "helion.do_bench"


def _run_example(run: Function, /, *args: Any, **kwargs: Any) -> Any:
    recorder, given = current_recorder(), bind(run, args, kwargs)
    providers = list({**_named(given, "kernel"), **_named(given, "baseline")})
    is_inner = recorder.open_cell or recorder.ignores_timers
    named = None if is_inner else name_from_stack(run.__module__, tuple(given), hooks.Hints(provider="helion"))
    if named is None:
        return run(*args, **kwargs)
    report = report_for(named, "ms")
    cells = {name: cell for name in providers if (cell := recorder.select(report, named.params, as_name(name)))}
    if not cells and not named.origin.is_extra:
        return dict.fromkeys(providers, math.nan)
    with ExitStack() as stack:
        opened = {name: stack.enter_context(recorder.recording(report, cell)) for name, cell in cells.items()}
        stack.enter_context(recorder.ignoring_timers())
        if not named.origin.is_extra:
            _untimed.append(opened.get(name) for name in providers)
            stack.callback(_untimed.pop)
        try:
            times = run(*args, **kwargs)
        except Exception as error:
            failure = error
            _fail(opened, error)
        else:
            timer = "helion.interleaved_bench" if given.get("interleaved", True) else "helion.do_bench"
            for name, current in opened.items():
                facts = {"unit": "ms", "timer": current.timer or timer, "samples": _samples.pop(id(current), None)}
                current.outcome = current.measured(numbers_in((times or {}).get(name)), **facts)
            return times
    raise failure  # outside the cells, which would otherwise all fail


def _named(given: Mapping[str, Any], role: str) -> Mapping[str, Any]:
    functions = given[f"{role}_fn"]
    return functions if isinstance(functions, dict) else {given[f"{role}_name"]: functions}


def _fail(opened: Mapping[str, OpenCell], error: Exception) -> None:
    """Fail the provider that the harness was checking, or else leave the error to end the script."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__) if frame.f_code.co_name == "run_example")
    variables = {name: value for frame in frames for name, value in frame.f_locals.items()}
    name = variables.get("name", variables.get("first_baseline_name", ""))
    if "all_benchmarks" not in variables and name in opened:
        opened[name].outcome = outcome_of(error, "incorrect" if isinstance(error, AssertionError) else "error")
        current_recorder().blame(error)


def _time_together(time: Function, functions: Sequence[Function], /, *args: Any, **kwargs: Any) -> Any:
    return _time_cells(functions, lambda: time(functions, *args, **kwargs))


def _time_alone(time: Function, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    return _time_cells([function], lambda: [time(function, *args, **kwargs)])[0]


def _time_cells(functions: Sequence[Function], time: Callable[[], Sequence[Any]]) -> list[Any]:
    """Return the times of the example's next cells, by Helion's `time` unless they are retimed."""
    cells = [(next(_untimed[-1], None) if _untimed else None, function) for function in functions]
    found = [_retimed(current, function) for current, function in cells]
    if None not in found:
        return found
    own = time()
    for (current, function), retimed in zip(cells, found, strict=True):
        if current and retimed is None:
            fingerprint_cell(current, function)
    return [usual if retimed is None else retimed for usual, retimed in zip(own, found, strict=True)]


def _retimed(current: OpenCell | None, function: Function) -> float | None:
    if not (current and current_recorder().instructions.retime and (samples := retime(current, function))):
        return None
    _samples[id(current)] = samples
    return statistics.median(samples)
