"""Holds a cell's results until they are complete and it is known whether the card was disturbed meanwhile."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from kernelgauge.document.cells import Cell
from kernelgauge.document.schema import Result
from kernelgauge_runners.evidence.monitor import GpuMonitor
from kernelgauge_runners.measuring.failures import storable
from kernelgauge_runners.measuring.messages import Finished
from kernelgauge_runners.timers import CUPTI_COLD, LATE_TIMERS, SUSTAINED

OnCell = Callable[[Cell, list[Result]], None]


class PendingResults:
    """Passes each cell to `on_cell` once, with the results of all its timers, tainted if the card was disturbed."""

    def __init__(self, monitor: GpuMonitor, timers: tuple[str, ...], on_cell: OnCell) -> None:
        self._monitor = monitor
        self._timers = timers
        self._on_cell = on_cell
        self._unchecked: list[tuple[Finished, float | None]] = []
        self._incomplete: dict[Cell, Finished] = {}

    def add(self, finished: Finished, exposed_since: float | None) -> None:
        """Take a reply. `exposed_since` is when its work began, or None if no disturbance can have caused it."""
        self._unchecked.append((finished, exposed_since))

    def awaiting(self, timer: str) -> set[Cell]:
        """Return the cells that have passed their check and still lack this late timer."""
        return {cell for cell, so_far in self._incomplete.items() if timer in self._missing(so_far)}

    def flush(self) -> None:
        """Poll the card, and pass on the cells that were complete before the poll."""
        self._monitor.poll()
        unchecked, self._unchecked = self._unchecked, []
        for finished, since in unchecked:
            disturbance = None if since is None else self._monitor.disturbance_since(since)
            for result in finished.results:
                if result.timer or result.status != "ok":
                    result.tainted = disturbance or result.tainted
            self._pass_on(finished)

    def close(self) -> None:
        """Pass on the rest. After an interruption, a cell that lacks a late timer keeps the timings that it has."""
        self.flush()
        for cell, finished in self._incomplete.items():
            if any(result.timer for result in finished.results):
                self._on_cell(cell, finished.results)

    def _pass_on(self, finished: Finished) -> None:
        earlier = self._incomplete.pop(finished.cell, None)
        if any(result.status != "ok" for result in finished.results):
            self._on_cell(finished.cell, finished.results)
        elif self._missing(so_far := _joined(earlier, finished) if earlier else finished):
            self._incomplete[finished.cell] = so_far
        else:
            self._on_cell(finished.cell, so_far.results)

    def _missing(self, so_far: Finished) -> set[str]:
        falls_back = so_far.not_captured is not None and self._timers != (SUSTAINED,)
        wanted = {*self._timers, CUPTI_COLD} if falls_back else set(self._timers)
        return wanted.intersection(LATE_TIMERS) - {result.timer for result in so_far.results}


def _joined(earlier: Finished, later: Finished) -> Finished:
    timings = [result for result in later.results if result.timer]
    if any(result.fingerprint for result in earlier.results):
        timings[0].fingerprint = timings[0].kernel_shares = None
    if earlier.not_captured is None or timings[0].timer != CUPTI_COLD:
        return replace(earlier, results=[*earlier.results, *timings])
    timings[0].message = storable(f"Not timed in a CUDA graph: {earlier.not_captured}")
    return replace(earlier, results=[*timings, *earlier.results])
