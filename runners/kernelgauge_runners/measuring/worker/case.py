"""Measures the providers of one case, in a worker: checks each one, then times them together."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from kernelgauge.document.cells import Cell
from kernelgauge.document.schema import Fingerprint, Result, Status
from kernelgauge.suite import Benchmark, Skip
from kernelgauge_runners.evidence import machine_code
from kernelgauge_runners.evidence.device import describe_device
from kernelgauge_runners.evidence.fingerprint import fingerprint_of
from kernelgauge_runners.evidence.launches import launches_of
from kernelgauge_runners.evidence.nvml import Card
from kernelgauge_runners.measuring.failures import describe_error, is_out_of_memory, result_of, storable, without_timing
from kernelgauge_runners.measuring.messages import Compiled, Finished, Measure, Reply, Working
from kernelgauge_runners.measuring.worker.checking import check_replay, find_difference
from kernelgauge_runners.measuring.worker.compiling import CompileMeter
from kernelgauge_runners.measuring.worker.fresh_state import (
    Settings,
    apply_settings,
    begin_case,
    read_settings,
    restoring_settings,
    seed,
)
from kernelgauge_runners.timers import (
    CPU_WALL,
    CUPTI_COLD,
    GRAPH_COLD,
    GRAPH_WARM,
    HOST,
    PEAK_MEMORY_REVISION,
    REVISIONS,
    SUSTAINED,
    metric_of,
)
from kernelgauge_runners.timers.autotuning import record_configs, steady_autotuning, with_configs
from kernelgauge_runners.timers.capture import NotCapturableError
from kernelgauge_runners.timers.clock import rest_after
from kernelgauge_runners.timers.copies import Inputs
from kernelgauge_runners.timers.cupti import NoGpuWorkError, ProfiledCall, profile_interleaved
from kernelgauge_runners.timers.eager import EagerCalls, WallClockSampler
from kernelgauge_runners.timers.graph import GraphSampler, sample_graphs
from kernelgauge_runners.timers.sampling import Timing, sample_interleaved
from kernelgauge_runners.timers.sustained import sustain
from kernelgauge_runners.timers.workload import (
    Outcome,
    Trial,
    Workload,
    call_once,
    rerun_if_lazy,
    run_trial,
    synchronize,
    warm_up,
)

_WITH_A_GRAPH = (GRAPH_COLD, GRAPH_WARM, SUSTAINED)


@dataclass
class _CheckedCell:
    """A cell that has passed its check. `configs` are those of its autotuned kernels."""

    cell: Cell
    workload: Workload
    peak_bytes: int | None
    configs: dict[str, list[str]]
    settings: Settings
    graphs: dict[str, GraphSampler] = field(default_factory=dict)
    clocks: dict[str, WallClockSampler] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    fingerprint: dict[str, Any] | None = None
    not_captured: str | None = None

    def add(self, timer: str, samples: Sequence[float], **fields: Any) -> None:
        fields = {"metric": metric_of(timer), "unit": "us", **fields}
        if fields["metric"] == "latency":
            case = self.workload.inputs.case
            fields |= {
                name: float(work) for name in ("bytes_moved", "flops") if (work := getattr(case, name)) is not None
            }
        if timer in self.graphs and (caveat := self.graphs[timer].caveat):
            fields["message"] = storable(caveat)
        rounded = [float(f"{sample:.6g}") for sample in samples]
        self.results.append(
            result_of(self.cell, timer=timer, timer_revision=REVISIONS[timer], samples=rounded, **fields)
        )

    def add_timing(self, timer: str, timing: Timing) -> None:
        self.add(
            timer, timing.samples, value=float(f"{timing.us:.6g}"), sm_clock_mhz=timing.mhz, tainted=timing.unsteady
        )

    def finished(self) -> Finished:
        results = self.results
        if results and self.fingerprint:
            results[0].fingerprint = Fingerprint(**self.fingerprint)
            results[0].kernel_shares = self.fingerprint["shares"]
        if self.peak_bytes is not None:
            memory = {"metric": "peak_memory", "unit": "B", "value": float(self.peak_bytes)}
            results = [*results, result_of(self.cell, timer_revision=PEAK_MEMORY_REVISION, **memory)]
        return Finished(self.cell, results, self.not_captured)


def measure_case(request: Measure, reply: Callable[[Reply], None]) -> None:
    """Reply with one `Finished` for each cell. An error after which the process cannot go on is raised."""
    benchmark = request.cells[0].benchmark  # may import the suite, whose own settings stay
    with restoring_settings():
        _CaseRun(benchmark, request, reply).run([planned.cell for planned in request.cells])


class _CaseRun:
    """The checking and timing of one case."""

    def __init__(self, benchmark: Benchmark, request: Measure, reply: Callable[[Reply], None]) -> None:
        self._benchmark = benchmark
        self._device = request.device
        self._timers = request.timers
        self._reply = reply
        self._checked: dict[Cell, _CheckedCell] = {}

    def run(self, cells: Sequence[Cell]) -> None:
        begin_case(self._device)
        runnable = []
        for cell in cells:
            if self._device == "cpu" and self._benchmark.providers[cell.provider].gpu_only:
                self._end(cell, "skipped", "needs a GPU")
            else:
                runnable.append(cell)
        for sharing in [[cell] for cell in runnable] if self._benchmark.case_depends_on_provider else [runnable]:
            if sharing:
                with restoring_settings():
                    self._check_cells(sharing)
        if self._checked:
            # What is raised from here on has no single culprit, and the supervisor tries each cell alone.
            self._reply(Working(tuple(self._checked), "timing"))
            # Providers take turns, unless they need different settings, such as cuDNN's `benchmark`.
            for settings in dict.fromkeys(one.settings for one in self._checked.values()):
                apply_settings(settings)
                for timer in self._timers:
                    self._time(timer, {cell: one for cell, one in self._checked.items() if one.settings == settings})
            synchronize(self._device)
        for checked in self._checked.values():
            self._reply(checked.finished())

    def _check_cells(self, cells: list[Cell]) -> None:
        """Make the inputs that these cells share, call the reference, and check each cell against it."""
        inputs = expected = None
        with self._step(cells, "the case function", shared=True), self._tuning():
            seed(cells[0], self._device)
            inputs = Inputs(self._benchmark.make_case(cells[0], self._device))
        if inputs and self._benchmark.reference:
            with self._step(cells, "the reference", shared=True), self._tuning():
                seed(cells[0], self._device)
                expected = call_once(self._benchmark.reference, inputs)
        if inputs and (expected or not self._benchmark.reference):
            for cell in cells:
                with self._step([cell], "the provider"), restoring_settings():
                    self._check(cell, inputs, expected)

    def _check(self, cell: Cell, inputs: Inputs, expected: Outcome | None) -> None:
        meter = CompileMeter()
        with self._tuning():
            function = self._benchmark.make_function(cell, self._device)
        with self._tuning():  # anew, as only now may torch.compile have been imported
            warm_up(function, inputs)
        backlog_us = synchronize(self._device)
        if seconds := meter.seconds():
            self._reply(Compiled(cell, seconds))
        rest_after(backlog_us)
        seed(cell, self._device)
        with record_configs() as configs:
            trial = run_trial(function, inputs, self._device)
        if expected and (difference := find_difference(trial.outcome, expected, inputs)):
            self._end(cell, "incorrect", difference)
            return
        trial = rerun_if_lazy(trial, self._device)
        checked = _CheckedCell(cell, trial.workload, trial.peak_bytes, configs, read_settings())
        if self._device == "cuda" and CUPTI_COLD not in self._timers:
            self._capture(checked, trial)
        for timer in {HOST, CPU_WALL}.intersection(self._timers):
            checked.clocks[timer] = WallClockSampler(trial.workload, self._device)
        self._checked[cell] = checked

    def _tuning(self) -> AbstractContextManager[None]:
        return steady_autotuning() if self._device == "cuda" else nullcontext()

    def _capture(self, checked: _CheckedCell, trial: Trial) -> None:
        wanted = [timer for timer in self._timers if timer in _WITH_A_GRAPH]
        first = next(iter(wanted), GRAPH_WARM)  # its graph gives the fingerprint, so it is made even for other timers
        try:
            graphs = {
                timer: GraphSampler(
                    trial.workload, cold=timer != GRAPH_WARM, times_launches=timer == first and machine_code.is_wanted()
                )
                for timer in wanted or [first]
            }
            for graph in graphs.values():
                check_replay(graph, trial)
        except NotCapturableError as error:
            checked.not_captured = str(error)
            return
        checked.graphs = {timer: graphs[timer] for timer in wanted}
        if launches := graphs[first].timed_launches():
            checked.fingerprint = fingerprint_of(with_configs(launches, checked.configs))

    def _time(self, timer: str, cells: dict[Cell, _CheckedCell]) -> None:
        if timer == CUPTI_COLD:
            self._profile(cells)
        elif timer == SUSTAINED:
            for checked in cells.values():
                _sustain(checked)
        else:
            if timer in _WITH_A_GRAPH:
                timings = sample_graphs({cell: one.graphs[timer] for cell, one in cells.items() if one.graphs})
            else:
                timings = sample_interleaved({cell: one.clocks[timer] for cell, one in cells.items()})
            for cell, timing in timings.items():
                cells[cell].add_timing(timer, timing)

    def _profile(self, cells: dict[Cell, _CheckedCell]) -> None:
        calls = {cell: EagerCalls(checked.workload) for cell, checked in cells.items()}
        profiled = profile_interleaved([ProfiledCall(call.replay, call.restore) for call in calls.values()])
        for (cell, call), found in zip(calls.items(), profiled, strict=True):
            checked = cells[cell]
            if found.timing.samples:
                checked.add_timing(CUPTI_COLD, found.timing)
                launches = launches_of(call.replay, call.restore, found.launches)
                checked.fingerprint = fingerprint_of(with_configs(launches, checked.configs))
            else:
                del self._checked[cell]
                self._end(cell, "error", str(NoGpuWorkError()))

    @contextmanager
    def _step(self, cells: Sequence[Cell], step: str, *, shared: bool = False) -> Iterator[None]:
        """Tell the supervisor which step begins, and end its cells if it raises."""
        working = Working(tuple(cells), step, shared)
        self._reply(working)
        try:
            yield
            synchronize(self._device)
        except BaseException as error:  # what pytest.importorskip raises is no Exception
            if is_out_of_memory(error) or not _device_works(self._device):
                raise
            for cell in cells:
                self._checked.pop(cell, None)
                if isinstance(error, Skip):
                    self._end(cell, "skipped", str(error))
                else:
                    self._end(cell, "error", working.explain(describe_error(error)))

    def _end(self, cell: Cell, status: Status, message: str) -> None:
        self._reply(Finished(cell, [without_timing(cell, status, message)]))


def _device_works(device: str) -> bool:
    try:
        synchronize(device)
    except RuntimeError:
        return False
    return True


def _sustain(checked: _CheckedCell) -> None:
    calls = checked.graphs.get(SUSTAINED) or EagerCalls(checked.workload, checked.workload.calls, cold=True)
    found = sustain(calls, Card(describe_device("cuda").uuid).joules)
    us = statistics.fmean(found.us)
    facts = {
        "sm_clock_mhz": found.mhz and round(found.mhz),
        "message": checked.not_captured and storable(f"Not timed in a CUDA graph: {checked.not_captured}"),
    }
    checked.add(SUSTAINED, found.us, value=us, **facts)
    if found.mean_watts:
        joules = [watts * us / 1e6 for watts in found.watts]
        energy = {"metric": "energy", "unit": "J", "better": "lower"}
        checked.add(SUSTAINED, joules, value=found.mean_watts * us / 1e6, **energy, **facts)
