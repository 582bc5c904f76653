"""A cell, and where a worker process finds its benchmark."""

from __future__ import annotations

from dataclasses import dataclass

from kernelgauge.cells import Cell
from kernelgauge.suite import Benchmark
from kernelgauge_runners.suites import load_suite


@dataclass(frozen=True)
class PlannedCell:
    source: str
    cell: Cell

    @property
    def benchmark(self) -> Benchmark:
        return load_suite(self.source)[self.cell.benchmark]
