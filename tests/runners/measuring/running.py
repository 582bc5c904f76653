"""Measures a suite file, which is named from this folder."""

from pathlib import Path

from kernelgauge_runners.measuring.options import MeasureOptions
from kernelgauge_runners.measuring.session import measure
from kernelgauge_runners.planning.suites import PlannedCell, load_suite


def cells_of(suite, *names):
    source = str(Path(__file__).parent / suite)
    benchmarks = [load_suite(source)[name] for name in names] or load_suite(source).values()
    return [PlannedCell(source, cell) for benchmark in benchmarks for cell in benchmark.cells()]


class Run:
    def __init__(self, cells, on_cell=lambda cell, results: None, **options):
        self.cells = cells
        self.reported = []

        def note(cell, results):
            self.reported.append((cell, results))
            on_cell(cell, results)

        self.measurement = measure(cells, MeasureOptions(**options), note)

    def all(self, benchmark, provider):
        results = self.measurement.results
        return [result for result in results if (result.benchmark, result.provider) == (benchmark, provider)]

    def first(self, benchmark, provider):
        return self.all(benchmark, provider)[0]

    def by_series(self, benchmark, provider):
        return {result.timer or result.metric: result for result in self.all(benchmark, provider)}
