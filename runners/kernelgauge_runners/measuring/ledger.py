"""Holds a cell's results until they are complete and it is known whether the card was disturbed meanwhile."""

from __future__ import annotations

from collections.abc import Callable

from kernelgauge.cells import Cell
from kernelgauge.document import Result
from kernelgauge_runners.evidence.watch import Watch
from kernelgauge_runners.measuring.failures import storable
from kernelgauge_runners.timers import CUPTI_COLD
from kernelgauge_runners.workers.messages import Finished

OnCell = Callable[[Cell, list[Result]], None]


class Ledger:
    def __init__(self, watch: Watch, timers: tuple[str, ...], on_cell: OnCell) -> None:
        self._watch = watch
        self._timers = timers
        self._on_cell = on_cell
        self._unjudged: list[tuple[Finished, float | None]] = []
        self.awaiting_profile: dict[Cell, Finished] = {}

    def add(self, finished: Finished, exposed_since: float | None) -> None:
        """`exposed_since` is when the work began, or None for an outcome that no disturbance can have caused."""
        self._unjudged.append((finished, exposed_since))

    def settle(self) -> None:
        """Look at the card, and pass on all that has finished before the look."""
        self._watch.look()
        unjudged, self._unjudged = self._unjudged, []
        for finished, since in unjudged:
            trouble = None if since is None else self._watch.trouble_since(since)
            for result in finished.results:
                if result.timer or result.status != "ok":
                    result.tainted = trouble
            self._pass_on(finished)

    def close(self) -> None:
        """After an interruption, a cell that still waits for the profiler keeps the timings that it has."""
        self.settle()
        for cell, finished in self.awaiting_profile.items():
            if any(result.timer for result in finished.results):
                self._on_cell(cell, finished.results)

    def _pass_on(self, finished: Finished) -> None:
        earlier = self.awaiting_profile.pop(finished.cell, None)
        if any(result.status != "ok" for result in finished.results):
            self._on_cell(finished.cell, finished.results)
        elif earlier:
            self._on_cell(finished.cell, _joined(earlier, finished))
        elif self._needs_profile(finished):
            self.awaiting_profile[finished.cell] = finished
        else:
            self._on_cell(finished.cell, finished.results)

    def _needs_profile(self, finished: Finished) -> bool:
        wanted = CUPTI_COLD in self._timers or finished.not_captured is not None
        return wanted and all(result.timer != CUPTI_COLD for result in finished.results)


def _joined(earlier: Finished, profiled: Finished) -> list[Result]:
    timing = profiled.results[0]
    if earlier.not_captured is None:
        timing.fingerprint = None if earlier.results[0].fingerprint else timing.fingerprint
        return [*earlier.results, timing]
    timing.message = storable(f"Not timed in a CUDA graph: {earlier.not_captured}")
    return [timing, *earlier.results]
