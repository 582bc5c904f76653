"""Calls that are made one by one from Python, for the timers that use no graph."""

from __future__ import annotations

from kernelgauge_runners.timers.copies import Copies
from kernelgauge_runners.timers.workload import Call, Workload


class EagerCalls:
    """Unless they are to be `cold`, the calls share all that they do not overwrite."""

    def __init__(self, workload: Workload, count: int = 1, *, cold: bool = False) -> None:
        self.calls = count
        self.needs_restoring = True
        self._workload = workload
        shared = () if cold else workload.inputs.storages.keys() - workload.written
        self._copies = Copies(workload.inputs, count, shared=shared)
        self._calls: list[Call] = []

    def restore(self) -> None:
        """Comes before each replay."""
        self._calls.clear()
        self._calls = self._workload.calls_on(self._copies)
        self._copies.restore(self._workload.written)
        for call in self._calls:
            call.prepare()

    def replay(self) -> None:
        for call in self._calls:
            call.run()
