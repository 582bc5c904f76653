"""Sends each case to a worker, replaces a worker that is lost, and repeats the cells that were disturbed."""

from __future__ import annotations

import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from kernelgauge.document.cells import Cell
from kernelgauge.document.schema import Conditions, GpuState, Result, Status
from kernelgauge.errors import UserError
from kernelgauge_runners.evidence.disassembly import adding_instructions
from kernelgauge_runners.evidence.monitor import GpuMonitor, holds_cuda_context
from kernelgauge_runners.evidence.nvml import Card
from kernelgauge_runners.interruption import Interruption, StoppedError, catching_signals
from kernelgauge_runners.measuring.compile_ahead import CacheMisses, compile_ahead, worker_count
from kernelgauge_runners.measuring.failures import without_timing
from kernelgauge_runners.measuring.messages import Compiled, Describe, Described, Finished, Measure, Prepare, Working
from kernelgauge_runners.measuring.options import Measurement, MeasureOptions
from kernelgauge_runners.measuring.pending import OnCell, PendingResults
from kernelgauge_runners.measuring.worker_handle import START_SECONDS, Cause, Worker, WorkerLostError
from kernelgauge_runners.planning.suites import PlannedCell
from kernelgauge_runners.timers import CUPTI_COLD, LATE_TIMERS, check_timer_names, choose_timers

CHECK_REVISION = 2  # goes up when a cell that was `ok` can now be `incorrect`

_PATIENCE_SECONDS = 10
_LINGER_SECONDS = 2  # for NVML to forget workers that have ended


def measure(cells: Sequence[PlannedCell], options: MeasureOptions, on_cell: OnCell) -> Measurement:
    """Measure every cell, and the tainted ones once more. `on_cell` gets only each cell's first results."""
    results: dict[Cell, list[Result]] = {}

    def keep(cell: Cell, found: list[Result]) -> None:
        results[cell] = found
        on_cell(cell, found)

    with open_session(options, (planned.source for planned in cells)) as session:
        before = session.gpu_state()
        try:
            session.measure(cells, keep)
            session.repeat_tainted(cells, results)
            interrupted = False
        except StoppedError:
            interrupted = True
        in_order = [result for planned in cells for result in results.get(planned.cell, ())]
        measurement = session.measurement(in_order, before, interrupted=interrupted)
        with adding_instructions(in_order):
            session.end_worker()  # the driver takes a while to free its memory
        return measurement


@contextmanager
def open_session(options: MeasureOptions, sources: Iterable[str]) -> Iterator[Session]:
    """Start a worker and have it describe the device. A signal before that is done raises KeyboardInterrupt."""
    check_timer_names(options.timers)
    worker = Worker(options.python, options.directory, variables=options.variables)
    with catching_signals() as interruption, closing(worker):
        request = Describe(options.device, tuple(dict.fromkeys(sources)), options.packages)
        try:
            (described,) = worker.complete(request, START_SECONDS, interruption.check)
        except StoppedError:
            raise KeyboardInterrupt from None
        except WorkerLostError as lost:
            raise UserError(lost.summary) from None
        assert isinstance(described, Described)
        yield Session(worker, described, options, interruption)


class Session:
    """Measures cells on one device, with one worker at a time."""

    def __init__(self, worker: Worker, described: Described, options: MeasureOptions, stop: Interruption) -> None:
        self.described = described
        self._worker = worker
        self._options = options
        self._stop = stop
        self._timers = choose_timers(options.timers, described.kind)
        self._card = Card(described.device.uuid)
        self._monitor = GpuMonitor(self._card, self._other_processes)
        self._misses = CacheMisses()
        self._is_fresh = False  # it still holds memory from measuring the bandwidth
        self._has_profiled = False

    def gpu_state(self) -> GpuState | None:
        return self._card.state(self._other_processes()) if self.described.kind == "cuda" else None

    def wait_until_undisturbed(self, seconds: float) -> bool:
        return self._monitor.wait_until_undisturbed(seconds, self._stop.check)

    def end_worker(self) -> None:
        """End the worker, which frees the GPU. The next cells get a fresh one."""
        self._worker.end()

    def measure(self, cells: Sequence[PlannedCell], on_cell: OnCell) -> None:
        """Call `on_cell` once for each cell. A StoppedError comes after the calls for those that were measured."""
        self._monitor.poll()
        with closing(PendingResults(self._monitor, self._timers, on_cell)) as pending:
            early = tuple(timer for timer in self._timers if timer not in LATE_TIMERS)
            self._measure_with(cells, early or (min(self._timers, key=LATE_TIMERS.index),), pending)
            for timer in LATE_TIMERS:
                if awaiting := pending.awaiting(timer):
                    self._measure_with([planned for planned in cells if planned.cell in awaiting], (timer,), pending)

    def repeat_tainted(self, cells: Sequence[PlannedCell], results: dict[Cell, list[Result]]) -> None:
        """Measure the tainted cells again once the card is undisturbed, and put the clean results into `results`."""

        def keep_if_clean(cell: Cell, found: list[Result]) -> None:
            if not _is_tainted(found):
                results[cell] = found

        tainted = [planned for planned in cells if _is_tainted(results[planned.cell])]
        if tainted and self.wait_until_undisturbed(_PATIENCE_SECONDS):
            print(f"Measuring {len(tainted):,} of the cells again, now that the GPU is undisturbed.", file=sys.stderr)
            self.measure(tainted, keep_if_clean)

    def measurement(self, results: list[Result], before: GpuState | None, *, interrupted: bool = False) -> Measurement:
        """Add the device, the software, and the card's state `before` and now."""
        device, environment = self.described.device, self.described.environment
        conditions = Conditions(before=before, after=self.gpu_state()) if before else None
        return Measurement(
            device, environment.versions, environment.local_builds, conditions, results, interrupted, CHECK_REVISION
        )

    def _measure_with(self, cells: Sequence[PlannedCell], timers: tuple[str, ...], pending: PendingResults) -> None:
        if self._has_profiled:
            self.end_worker()  # CUPTI may stay attached, and would slow the launches
        self._has_profiled = CUPTI_COLD in timers
        queue = deque(Measure(case, self.described.kind, timers) for case in _by_case(cells))
        while queue:
            if ahead := self._misses.worth_compiling(planned for request in queue for planned in request.cells):
                self._compile(ahead, pending)
            queue.extendleft(reversed(self._attempt(queue.popleft(), pending)))
        pending.flush()

    def _attempt(self, request: Measure, pending: PendingResults) -> list[Measure]:
        """Send one request. If the worker is lost, return the requests that cover the rest of its cells."""

        def on_tick() -> None:
            self._stop.check()
            if self._monitor.is_due:
                pending.flush()

        self._ensure_worker()
        had_card_alone, self._is_fresh = self._is_fresh, False
        left = {planned.cell: planned for planned in request.cells}
        working = Working(tuple(left), "the suite", shared=True)
        started = time.monotonic()
        try:
            for reply in self._worker.ask(request, self._options.cell_timeout, on_tick):
                if isinstance(reply, Working):
                    working = reply
                elif isinstance(reply, Compiled):
                    self._misses.note(reply)
                elif isinstance(reply, Finished):
                    del left[reply.cell]
                    pending.add(reply, started if any(result.timer for result in reply.results) else None)
        except WorkerLostError as lost:
            self._stop.check()
            suspects = [left.pop(cell) for cell in working.cells if cell in left]
            rest = [replace(request, cells=tuple(left.values()))] if left else []
            # Memory may have gone to an earlier case, or to the other providers of this one.
            was_alone = had_card_alone and (working.shared or len(request.cells) == 1)
            crowded = lost.cause is Cause.OUT_OF_MEMORY and not was_alone
            if crowded and working.shared:
                return [replace(request, cells=tuple(suspects)), *rest]
            if crowded or (len(suspects) > 1 and not working.shared):
                return [*(replace(request, cells=(planned,)) for planned in suspects), *rest]
            _record_loss(lost, working, suspects, started, pending)
            return rest
        return []

    def _ensure_worker(self) -> None:
        if self._worker.is_running:
            return
        try:
            self._worker.complete(Prepare(self.described.kind), START_SECONDS, self._stop.check)
        except (WorkerLostError, UserError) as lost:
            # Failing the remaining cells would blame their kernels for a GPU that has gone away.
            print(f"Stopping, because a fresh worker cannot use the device: {lost}", file=sys.stderr)
            raise StoppedError from lost
        self._is_fresh = True

    def _compile(self, cells: list[PlannedCell], pending: PendingResults) -> None:
        workers = worker_count(len(cells), self.described.device)
        if workers < 2:
            return
        print(f"Compiling {len(cells):,} cells in {workers} processes.", file=sys.stderr)
        pending.flush()
        self.end_worker()
        compile_ahead(cells, workers, self.described.kind, self._options, self._stop.check)
        self._monitor.wait_until_undisturbed(_LINGER_SECONDS, self._stop.check)

    def _other_processes(self) -> int | None:
        return self._card.other_processes(self._worker.is_running + holds_cuda_context())


def _is_tainted(results: list[Result]) -> bool:
    return any(result.tainted for result in results)


def _by_case(cells: Iterable[PlannedCell]) -> list[tuple[PlannedCell, ...]]:
    cases: dict[tuple[str, str, str], list[PlannedCell]] = {}
    for planned in cells:
        cases.setdefault((planned.source, planned.cell.benchmark, planned.cell.params_key), []).append(planned)
    return [tuple(case) for case in cases.values()]


def _record_loss(
    lost: WorkerLostError, working: Working, cells: list[PlannedCell], started: float, pending: PendingResults
) -> None:
    status: Status = "timeout" if lost.cause is Cause.TIMEOUT else "error"
    # Another process can take the memory or the time, but cannot make a kernel crash.
    exposed_since = started if lost.cause in (Cause.OUT_OF_MEMORY, Cause.TIMEOUT) else None
    for planned in cells:
        result = without_timing(planned.cell, status, working.explain(str(lost)))
        pending.add(Finished(planned.cell, [result]), exposed_since)
