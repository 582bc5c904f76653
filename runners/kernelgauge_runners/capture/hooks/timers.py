"""A library's timer. A call within a harness's cell lends that cell its samples; any other is a cell of its own."""

from __future__ import annotations

import functools
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from kernelgauge.document.cells import Cell
from kernelgauge.document.units import TIME, parse_unit
from kernelgauge_runners.capture.hooks import retiming
from kernelgauge_runners.capture.hooks.fingerprints import fingerprint_cell
from kernelgauge_runners.capture.hooks.patching import Function, bind, positional_parameters, replace
from kernelgauge_runners.capture.inside.params import as_name
from kernelgauge_runners.capture.inside.recorder import (
    OpenCell,
    Report,
    current_recorder,
    numbers_in,
    outcome_of,
    uses_gpu,
)
from kernelgauge_runners.capture.journal import Timing
from kernelgauge_runners.capture.naming.calls import Hints, Named, name_call
from kernelgauge_runners.capture.naming.stack import is_tuning, read_stack


class Reading(NamedTuple):
    """What a timer found, in its unit. With samples, their median is stored."""

    value: float | None = None
    samples: Sequence[float] = ()


class TimerCall:
    """One call of a timer that returns a number or a list of samples. A subclass describes any other."""

    unit = "ms"
    names_report_series = False  # only Triton's timers do, as others would rename the series that reports have

    def __init__(self, timer: Function, arguments: Mapping[str, Any]) -> None:
        self.arguments = arguments
        self.parameters: tuple[str, ...] = ()  # those that the script can pass by position
        self.name: str = timer.__name__
        self.module: str = timer.__module__
        self.timing: Timing | None = None  # for a hook within the timer to set
        self.inner: TimerCall | None = None
        self.cells: list[tuple[Report, Cell]] = []

    def method(self) -> str:
        """Return the name of the series' timer."""
        return self.name

    def hints(self) -> Hints:
        return Hints()

    def parts(self) -> Sequence[str]:
        """Return a suffix for the provider of each reading."""
        return [""]

    def read(self, returned: Any) -> Sequence[Reading]:
        numbers = numbers_in(returned)
        return [Reading(samples=numbers) if len(numbers) > 1 else Reading(next(iter(numbers), None))]

    def function(self) -> Callable[[], object] | None:
        """Return the work to time. With this and `answer`, `--retime` applies and a filter saves time."""
        return None

    def prepare(self) -> None:
        """Do what must come before each timed call."""

    def answer(self, samples: list[float]) -> Any:
        """Return what the timer would have returned for these samples, which are in milliseconds."""
        raise NotImplementedError

    def can_retime(self) -> bool:
        return self.function() is not None


class _Running(threading.local):
    call: TimerCall | None = None


_running = _Running()


def watch_timer(owner: object, name: str, kind: type[TimerCall] = TimerCall, *, unit: str | None = None) -> None:
    """Capture the calls of a module's function or a class's method, which returns times in `unit`."""
    if parse_unit(unit or kind.unit).dimension is not TIME:
        raise ValueError(f"{unit or kind.unit!r} is no unit of time")

    def watched(timer: Function, /, *args: Any, **kwargs: Any) -> Any:
        try:
            call = kind(timer, bind(timer, args, kwargs))
        except TypeError:
            return timer(*args, **kwargs)  # which says so in its own words
        call.unit, call.parameters = unit or call.unit, positional_parameters(timer)
        return run_timer(call, functools.partial(timer, *args, **kwargs))

    replace(owner, name, watched)


def running_call() -> TimerCall | None:
    return _running.call


def run_timer(call: TimerCall, run: Callable[[], Any]) -> Any:
    """Return what `run` returns, which calls the library's own timer, or what stands in for that."""
    recorder, outer = current_recorder(), _running.call
    with _as_running(call):
        if is_tuning() or recorder.ignores_timers:
            return run()
        if outer:
            outer.inner = call if type(call) is type(outer) else outer.inner  # one method has fallen back on another
            return run()
        if recorder.open_cell:
            return _within_cell(call, run, recorder.open_cell)
        named = name_from_stack(call.module, call.parameters, call.hints())
        return _as_cells(call, run, named) if named else run()


def name_from_stack(module: str, parameters: tuple[str, ...], hints: Hints) -> Named | None:
    """Name the call that the script is making. An object of the script's that resists a look must not end it."""
    try:
        stack = read_stack(module, parameters)
        return name_call(stack, hints) if stack else None
    except Exception as error:
        current_recorder().problem(f"A timer call in {sys.argv[0]} cannot be named: {type(error).__name__}: {error}")
        return None


def report_for(named: Named, unit: str) -> Report:
    return Report(named.benchmark, unit, named.file, origin=named.origin)


def _within_cell(call: TimerCall, run: Callable[[], Any], current: OpenCell) -> Any:
    if call.names_report_series or current.takes_any_timer:
        return _time(call, run, current, is_retimed=True)[0]
    if current_recorder().instructions.retime:
        retiming.decline("where a report uses other timers than Triton's")
    unnamed = OpenCell(current.began)
    returned, _ = _time(call, run, unnamed, is_retimed=False)
    current.fingerprint = None if current.timings else unnamed.fingerprint
    current.timings += unnamed.timings
    return returned


def _as_cells(call: TimerCall, run: Callable[[], Any], named: Named) -> Any:
    recorder, report = current_recorder(), report_for(named, call.unit)
    providers = [as_name(f"{named.provider}:{part}") if part else named.provider for part in call.parts()]
    cells = {index: recorder.select(report, named.params, provider) for index, provider in enumerate(providers)}
    if not any(cells.values()):
        return run() if named.origin.is_extra else _estimate(call, run)
    call.cells = [(report, cell) for cell in cells.values() if cell]
    with ExitStack() as stack:
        opened = {index: stack.enter_context(recorder.recording(report, cell)) for index, cell in cells.items() if cell}
        first = next(iter(opened.values()))
        if named.origin.is_extra and recorder.instructions.retime:
            retiming.decline("outside the reports of a script that names its own results")
        try:
            with retiming.steady_tuning():
                returned, readings = _time(call, run, first, is_retimed=not named.origin.is_extra)
        except NotImplementedError as error:
            for current in opened.values():
                current.outcome = outcome_of(error, "skipped")
            raise
        for index, current in opened.items():
            value, samples = readings[index] if len(readings) == len(cells) else Reading()
            values = [statistics.median(samples)] if samples else numbers_in(value)
            current.outcome = first.measured(values, unit=call.unit, samples=numbers_in(samples) or None)
    return returned


def _time(
    call: TimerCall, run: Callable[[], Any], current: OpenCell, *, is_retimed: bool
) -> tuple[Any, Sequence[Reading]]:
    """Return the timer's answer and its readings, and tell the cell of them."""
    samples = None
    if is_retimed and current_recorder().instructions.retime:
        if call.can_retime() and (function := call.function()):
            samples = retiming.retime(current, function, call.prepare)
        else:
            retiming.decline(f"where they are {call.name}")
    if samples:
        returned = call.answer(samples)
        timing: Timing | None = call.timing or Timing(samples, [])
    else:
        returned, innermost = run(), call
        while innermost.inner:
            innermost = innermost.inner
        fingerprint_cell(
            current, call.function() if call.can_retime() else None, call.prepare, timer=innermost.method()
        )
        current.timers.append(innermost.method())
        timing = call.timing
    per_millisecond = 1000 / parse_unit(call.unit).scale
    if timing:
        readings: Sequence[Reading] = [Reading(samples=[sample * per_millisecond for sample in timing.samples])]
    else:
        readings = call.read(returned) or [Reading()]
        timing = Timing([sample / per_millisecond for sample in readings[0].samples], [])
    current.timings.append(timing)
    return returned, readings


def _estimate(call: TimerCall, run: Callable[[], Any]) -> Any:
    """Answer a call that the filter leaves out from a single run, since the script may need its output or a number."""
    function = call.function()
    if function is None:
        return run()
    call.prepare()
    started = time.perf_counter()
    function()
    if uses_gpu():
        sys.modules["torch"].cuda.synchronize()
    return call.answer([(time.perf_counter() - started) * 1000])


@contextmanager
def _as_running(call: TimerCall) -> Iterator[None]:
    outer, _running.call = _running.call, call
    try:
        yield
    finally:
        _running.call = outer
