"""Feeds cases to a worker, and replaces it when it is lost."""

from __future__ import annotations

import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from kernelgauge.cells import Cell
from kernelgauge.document import Conditions, GpuState, Result
from kernelgauge.errors import UserError
from kernelgauge_runners.evidence.monitor import GpuMonitor, holds_cuda_context
from kernelgauge_runners.evidence.nvml import Card
from kernelgauge_runners.interruption import Interruption, StoppedError, catching_signals
from kernelgauge_runners.measuring.compile_ahead import CacheMisses, compile_ahead, worker_count
from kernelgauge_runners.measuring.failures import without_timing
from kernelgauge_runners.measuring.messages import Compiled, Describe, Described, Finished, Measure, Prepare, Working
from kernelgauge_runners.measuring.options import Measurement, MeasureOptions
from kernelgauge_runners.measuring.pending import OnCell, PendingResults
from kernelgauge_runners.measuring.worker_handle import START_SECONDS, Worker, WorkerLostError
from kernelgauge_runners.planning.suites import PlannedCell
from kernelgauge_runners.timers import CUPTI_COLD, LATE_TIMERS, check_timer_names, choose_timers

_PATIENCE_SECONDS = 10


def measure(cells: Sequence[PlannedCell], options: MeasureOptions, on_cell: OnCell) -> Measurement:
    """`on_cell` hears of each cell once. Results that are tainted then may be replaced in the measurement."""
    results: dict[Cell, list[Result]] = {}

    def keep(cell: Cell, found: list[Result]) -> None:
        results[cell] = found
        on_cell(cell, found)

    with open_session(options, (planned.source for planned in cells)) as session:
        before = session.gpu_state()
        try:
            session.measure(cells, keep)
            repeat_tainted(session, cells, results)
            interrupted = False
        except StoppedError:
            interrupted = True
        after = session.gpu_state()
    return Measurement(
        device=session.described.device,
        environment=session.described.environment.versions,
        local_builds=session.described.environment.local_builds,
        conditions=Conditions(before=before, after=after) if before else None,
        results=[result for planned in cells for result in results.get(planned.cell, ())],
        interrupted=interrupted,
    )


def repeat_tainted(session: Session, cells: Sequence[PlannedCell], results: dict[Cell, list[Result]]) -> None:
    def keep_if_clean(cell: Cell, found: list[Result]) -> None:
        if not _is_tainted(found):
            results[cell] = found

    tainted = [planned for planned in cells if _is_tainted(results[planned.cell])]
    if tainted and session.wait_until_undisturbed(_PATIENCE_SECONDS):
        print(f"Measuring {len(tainted):,} of the cells again, now that the GPU is undisturbed.", file=sys.stderr)
        session.measure(tainted, keep_if_clean)


def _is_tainted(results: list[Result]) -> bool:
    return any(result.tainted for result in results)


_LINGER_SECONDS = 2  # for NVML to forget workers that have ended


@contextmanager
def open_session(options: MeasureOptions, sources: Iterable[str]) -> Iterator[Session]:
    """A signal that comes before the device is known raises KeyboardInterrupt: there is nothing to keep yet."""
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
    """One device, and one worker on it at a time."""

    def __init__(self, worker: Worker, described: Described, options: MeasureOptions, stop: Interruption) -> None:
        self.described = described
        self._worker = worker
        self._options = options
        self._stop = stop
        self._timers = choose_timers(options.timers, described.kind)
        self._card = Card(described.device.uuid)
        self._watch = GpuMonitor(self._card, self._other_processes)
        self._misses = CacheMisses()
        self._is_fresh = False  # it still holds memory from measuring the bandwidth
        self._has_profiled = False

    def gpu_state(self) -> GpuState | None:
        return self._card.state(self._other_processes()) if self.described.kind == "cuda" else None

    def wait_until_undisturbed(self, seconds: float) -> bool:
        return self._watch.wait_until_undisturbed(seconds, self._stop.check)

    def end_worker(self) -> None:
        """Leave the GPU. The next cells get a fresh process."""
        self._worker.retire()

    def measure(self, cells: Sequence[PlannedCell], on_cell: OnCell) -> None:
        """Calls `on_cell` once a cell. If it raises StoppedError, it has done so for those that were measured."""
        self._watch.look()
        with closing(PendingResults(self._watch, self._timers, on_cell)) as ledger:
            early = tuple(timer for timer in self._timers if timer not in LATE_TIMERS)
            self._work_through(cells, early or (min(self._timers, key=LATE_TIMERS.index),), ledger)
            for timer in LATE_TIMERS:
                if awaiting := ledger.awaiting(timer):
                    self._work_through([planned for planned in cells if planned.cell in awaiting], (timer,), ledger)

    def _work_through(self, cells: Sequence[PlannedCell], timers: tuple[str, ...], ledger: PendingResults) -> None:
        if self._has_profiled:
            self.end_worker()  # CUPTI stays attached, and would slow the launches
        self._has_profiled = CUPTI_COLD in timers
        queue = deque(Measure(case, self.described.kind, timers) for case in _by_case(cells))
        while queue:
            if ahead := self._misses.worth_compiling(planned for request in queue for planned in request.cells):
                self._compile(ahead, ledger)
            queue.extendleft(reversed(self._attempt(queue.popleft(), ledger)))
        ledger.settle()

    def _attempt(self, request: Measure, ledger: PendingResults) -> list[Measure]:
        """Returns what is left to do of the request."""

        def on_tick() -> None:
            self._stop.check()
            if self._watch.is_due:
                ledger.settle()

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
                    ledger.add(reply, started if any(result.timer for result in reply.results) else None)
        except WorkerLostError as lost:
            self._stop.check()
            suspects = [left.pop(cell) for cell in working.cells if cell in left]
            rest = [replace(request, cells=tuple(left.values()))] if left else []
            # Memory may have gone to an earlier case, or to the other providers of this one.
            crowded = lost.out_of_memory and not (had_card_alone and (working.shared or len(request.cells) == 1))
            if crowded and working.shared:
                return [replace(request, cells=tuple(suspects)), *rest]
            if crowded or (len(suspects) > 1 and not working.shared):
                return [*(replace(request, cells=(planned,)) for planned in suspects), *rest]
            _record_loss(lost, working, suspects, started, ledger)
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

    def _compile(self, cells: list[PlannedCell], ledger: PendingResults) -> None:
        workers = worker_count(len(cells), self.described.device)
        if workers < 2:
            return
        print(f"Compiling {len(cells):,} cells in {workers} processes.", file=sys.stderr)
        ledger.settle()
        self.end_worker()
        compile_ahead(cells, workers, self.described.kind, self._options, self._stop.check)
        self._watch.wait_until_undisturbed(_LINGER_SECONDS, self._stop.check)

    def _other_processes(self) -> int | None:
        return self._card.other_processes(self._worker.is_running + holds_cuda_context())


def _by_case(cells: Iterable[PlannedCell]) -> list[tuple[PlannedCell, ...]]:
    cases: dict[tuple[str, str, str], list[PlannedCell]] = {}
    for planned in cells:
        cases.setdefault((planned.source, planned.cell.benchmark, planned.cell.params_key), []).append(planned)
    return [tuple(case) for case in cases.values()]


def _record_loss(
    lost: WorkerLostError, working: Working, cells: list[PlannedCell], started: float, ledger: PendingResults
) -> None:
    for planned in cells:
        result = without_timing(planned.cell, "timeout" if lost.timed_out else "error", working.explain(str(lost)))
        # A neighbour can take the memory or the time, but cannot make a kernel crash.
        ledger.add(Finished(planned.cell, [result]), started if lost.out_of_memory or lost.timed_out else None)
