"""A side that measures suites. Only its workers import them, so it may have another interpreter than the supervisor.

Workers are forked from a process that has imported torch and the suite, unless that import starts CUDA or a thread.
"""

from __future__ import annotations

import json
import os
import pickle
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from kernelgauge.document.cells import Cell
from kernelgauge.document.schema import Result
from kernelgauge.errors import UserError
from kernelgauge.text import short_sha
from kernelgauge_runners.ab.checkouts import Checkout
from kernelgauge_runners.ab.import_guard import report_from_worker
from kernelgauge_runners.ab.interpreters import require_worker_packages
from kernelgauge_runners.ab.workload import LoadError, Workload, place_file, working_folder
from kernelgauge_runners.evidence.disassembly import adding_instructions
from kernelgauge_runners.interruption import Interruption
from kernelgauge_runners.measuring.messages import (
    PRELOAD_VARIABLE,
    Call,
    Describe,
    Described,
    Plan,
    Planned,
    Reply,
    Request,
)
from kernelgauge_runners.measuring.options import Measurement
from kernelgauge_runners.measuring.session import Session
from kernelgauge_runners.measuring.worker_handle import START_SECONDS, Worker, WorkerLostError
from kernelgauge_runners.planning.filter_parser import parse_filter
from kernelgauge_runners.planning.suites import PlannedCell, is_file_name
from kernelgauge_runners.processes import Child, module_command
from kernelgauge_runners.timers import HOST, check_timer_names

_LINGER_SECONDS = 2  # for NVML to forget the other side's worker
_ROUNDS_OF_THE_FIRST_FORK_SERVER = 2
_ONE_CALL = "kernelgauge_runners.measuring.worker.one_call"


class SuiteSide:
    """The `Side` of a workload with suites."""

    def __init__(
        self, name: str, checkout: Checkout, workload: Workload, note: Callable[[str], None], stop: Interruption
    ) -> None:
        try:
            check_timer_names(workload.measuring.timers)
        except UserError as error:
            raise LoadError(str(error)) from None
        require_worker_packages(checkout.python, checkout.variables)
        self.checkout = checkout
        self.sources: Mapping[str, str] = {}
        self.name = name
        self._workload = workload
        self._stop = stop
        self._filter = parse_filter(workload.cell_filter) if workload.cell_filter else None
        self._suites = tuple(
            os.path.join(os.curdir, place_file(suite, checkout, workload, note)) if is_file_name(suite) else suite  # noqa: PTH118
            for suite in workload.suites
        )
        # A worker has its fork server's hash seed, so a difference between the sides would last through all rounds.
        variables = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0"), **checkout.variables}
        directory = working_folder(checkout, workload)
        self._options = replace(workload.measuring, python=checkout.python, directory=directory, variables=variables)
        preload = [workload.built_in.get(suite, suite) for suite in self._suites]
        self._worker = Worker(
            checkout.python, directory, variables={**variables, PRELOAD_VARIABLE: json.dumps(preload)}
        )
        self._described: Described | None = None
        self._cells: list[PlannedCell] = []
        self._is_starting = True

    def start(self, rounds_done: int) -> None:
        # Forks share a memory layout, which biases the host's timers. A verdict of change needs these later rounds too.
        if rounds_done >= _ROUNDS_OF_THE_FIRST_FORK_SERVER and self._times_the_host():
            self._worker.end_fork_server()
            self._is_starting = True
        self._worker.start()

    def wait(self) -> None:
        self._described = self._described or self._plan_and_describe()
        if self._is_starting:
            self._check_imports()
            self._is_starting = False

    def measure(self, cells: Collection[Cell] | None = None) -> Measurement:
        self.wait()
        assert self._described is not None
        # A session of its own, or the slow first calls of many fresh processes would add up to a cold compile cache.
        session = Session(self._worker, self._described, self._options, self._stop)
        found: dict[Cell, list[Result]] = {}
        wanted = None if cells is None else set(cells)
        planned = [one for one in self._cells if wanted is None or one.cell in wanted]
        session.wait_until_undisturbed(_LINGER_SECONDS)
        before = session.gpu_state()
        session.measure(planned, found.__setitem__)
        if self._workload.repeats_tainted:
            session.repeat_tainted(planned, found)
        measurement = session.measurement([result for of_cell in found.values() for result in of_cell], before)
        with adding_instructions(measurement.results):
            self._check_imports()
        return measurement

    def call_once(self, cells: Collection[Cell], wrapper: Sequence[str]) -> None:
        planned, options = [one for one in self._cells if one.cell in cells], self._options
        deadline = time.monotonic() + START_SECONDS + options.cell_timeout * len(planned)
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            pickle.dump(planned, file)
            command = [*wrapper, *module_command(options.python, _ONE_CALL), file.name]
            variables = {**os.environ, **options.variables}
            with Child(command, cwd=options.directory, env=variables, stdin=subprocess.DEVNULL, stdout=2) as child:
                while child.wait(0.1) is None and time.monotonic() < deadline:
                    self._stop.check()

    def close(self) -> None:
        self._worker.close()

    def _times_the_host(self) -> bool:
        return (self._described is not None and self._described.kind == "cpu") or HOST in self._options.timers

    def _plan_and_describe(self) -> Described:
        workload = self._workload
        sweeps = (workload.quick,) if workload.cells is None else (False, True)
        (planned,) = self._ask(Plan(self._suites, dict(workload.built_in), sweeps), LoadError)
        assert isinstance(planned, Planned)
        self._cells = self._selected(planned.cells)
        self.sources = {one.cell.benchmark: one.source.removeprefix(f"{os.curdir}/") for one in self._cells}
        sources = tuple(dict.fromkeys(one.source for one in self._cells))
        (described,) = self._ask(Describe(self._options.device, sources, self._options.packages), UserError)
        assert isinstance(described, Described)
        return described

    def _selected(self, cells: list[PlannedCell]) -> list[PlannedCell]:
        if self._workload.cells is not None:
            named = set(self._workload.cells)
            cells = [one for one in cells if one.cell in named]
        if self._filter and cells:
            self._filter.check_names(name for one in cells for name in one.cell.params)
            cells = [one for one in cells if self._filter.matches(one.cell)]
        return cells

    def _check_imports(self) -> None:
        self._ask(Call(report_from_worker), UserError)
        self._worker.end()
        self.checkout.guard.check(self.name)

    def _ask(self, request: Request, failure: type[UserError]) -> list[Reply]:
        try:
            return self._worker.complete(request, START_SECONDS, self._stop.check)
        except WorkerLostError as lost:
            raise failure(f"At the {self.name} ({short_sha(self.checkout.sha)}): {lost.summary}") from None
