"""Writes this process's cells to the journal."""

from __future__ import annotations

import inspect
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from kernelgauge.cells import Cell
from kernelgauge.redaction import redact_command
from kernelgauge_runners.capture import journal
from kernelgauge_runners.capture.inside import process
from kernelgauge_runners.capture.inside.params import as_name, as_params
from kernelgauge_runners.capture.journal import Outcome, Timing
from kernelgauge_runners.planning.cell_filter import parse_filter


@dataclass(frozen=True)
class Report:
    """Where cells come from. See `journal.Began`."""

    benchmark: str
    label: str
    file: str
    function: str = ""
    ordinal: int = 1
    line_name: str = ""


@dataclass
class OpenCell:
    """What the timers' hooks have seen of a cell so far."""

    began: journal.Began
    timers: list[str] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
    fingerprint: dict[str, Any] | None = None
    timer_revision: int = 1
    sm_clock_mhz: float | None = None
    unsteady: str | None = None
    outcome: Outcome | None = None

    @property
    def timer(self) -> str:
        return "+".join(sorted(set(self.timers)))


class Recorder:
    def __init__(self, folder: Path) -> None:
        self.instructions = journal.Instructions.read(folder)
        self.open_cell: OpenCell | None = None
        self.report_types: list[type] = []
        self.has_run_a_report = False
        self._folder = folder
        self._filter = parse_filter(self.instructions.cell_filter) if self.instructions.cell_filter else None
        self._declarations: dict[tuple[str, str], list[object]] = {}
        self._said: set[str] = set()
        self._described_for: tuple[int, bool] | None = None
        self._reported_error: BaseException | None = None
        self.meet_script()

    def meet_script(self) -> None:
        self._script = process.main_script()
        self._has_arguments = len(sys.argv) > 1
        redact_command(sys.argv)  # the arguments that a launcher gives it are known only here

    def report_of(self, declaration: object, function: Callable[..., object], name: str, label: str) -> Report:
        """Without a `name`, the file's stem and the function make one."""
        self.has_run_a_report = True
        while isinstance(function := inspect.unwrap(function), partial):
            function = function.func
        file = getattr(function, "__globals__", {}).get("__file__") or self._script or "script"
        function_name = getattr(function, "__name__", type(function).__name__)
        benchmark = as_name(name or f"{Path(file).stem}.{function_name}")
        alike = self._declarations.setdefault((benchmark, function_name), [])
        if declaration not in alike:
            alike.append(declaration)
        return Report(benchmark, label, self._script or file, function_name, alike.index(declaration) + 1)

    def select(self, report: Report, arguments: Mapping[str, object], provider: str) -> Cell | None:
        """None if the filter leaves the cell out. Every rank gets the same answer, so collectives stay in step."""
        _, world_size = process.rank_and_world_size()
        params = as_params({**arguments} if world_size == 1 else {"world_size": world_size, **arguments})
        cell = Cell(report.benchmark, params, provider)
        if self._filter is None or self._filter.matches(cell):
            return cell
        self._write_once(journal.LeftOut(os.getpid(), list(params)))
        return None

    @contextmanager
    def measuring(self, report: Report, cell: Cell) -> Iterator[OpenCell]:
        """Set the outcome before leaving. An exception fails the cell, unless it has one, and goes on to the script."""
        self._describe_platform()
        began = journal.Began(
            pid=os.getpid(),
            at=time.monotonic(),
            params=cell.params,
            provider=cell.provider,
            script=self._script if self._is_repeatable() else None,
            quick=process.is_quick_sweep(),
            **vars(report),
        )
        self._write(began)
        outer, self.open_cell = self.open_cell, (current := OpenCell(began))
        try:
            yield current
        except (Exception, SystemExit) as error:
            if current.outcome is None and not (isinstance(error, SystemExit) and not error.code):
                current.outcome = Outcome("error", process.describe_error(error))
                self._reported_error = error
            raise
        finally:
            self.open_cell = outer
            self._describe_platform()
            self._write(journal.Ended(began.pid, began.at, current.outcome))

    def note(self, text: str) -> None:
        self._write_once(journal.Note(text))

    def report_exit(self) -> None:
        if self._script is None:
            return
        error = process.fatal_error()
        message = process.describe_error(error) if error and error is not self._reported_error else None
        if message:
            self._describe_platform()
        self._write(journal.Exited(os.getpid(), os.getppid(), self._script, message, self._is_repeatable()))

    def _is_repeatable(self) -> bool:
        is_a_test = "pytest" in sys.modules and "PYTEST_CURRENT_TEST" in os.environ
        return process.rank_and_world_size()[1] == 1 and not is_a_test and not self._has_arguments

    def _describe_platform(self) -> None:
        if self._described_for != (now := (os.getpid(), process.uses_gpu())):
            self._described_for = now
            with suppress(RuntimeError):  # CUDA answers nothing after an illegal access
                self._write(process.describe_platform(self.instructions.packages))

    def _write_once(self, event: journal.Event) -> None:
        if repr(event) not in self._said:
            self._said.add(repr(event))
            self._write(event)

    def _write(self, event: journal.Event) -> None:
        if process.rank_and_world_size()[0] == 0:
            with suppress(FileNotFoundError):  # a process that has outlived the capture
                journal.append(self._folder, event)


@cache
def current_recorder() -> Recorder:
    return Recorder(Path(os.environ[journal.FOLDER_VARIABLE]))


def numbers_in(returned: Any) -> list[float]:
    """A number, or those that a sequence begins with."""
    try:
        items = [returned] if isinstance(returned, str) else list(returned)
    except TypeError:
        items = [returned]
    numbers = []
    with suppress(TypeError, ValueError, OverflowError):
        for item in items:
            numbers.append(float(item))
    return numbers
