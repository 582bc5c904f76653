"""Measures the providers of one case, in a worker: checks each one, then times them together."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from kernelgauge.cells import Cell
from kernelgauge.document import Fingerprint, Result, Status
from kernelgauge.suite import Benchmark, Skip
from kernelgauge_runners.evidence.fingerprint import fingerprint_of
from kernelgauge_runners.evidence.triton_code import identify
from kernelgauge_runners.measuring.checking import find_difference, find_gradient_difference
from kernelgauge_runners.measuring.compiling import CompileMeter
from kernelgauge_runners.measuring.failures import describe_error, is_out_of_memory, result_of, without_timing
from kernelgauge_runners.measuring.fresh_state import begin_case, restoring_settings, seed
from kernelgauge_runners.measuring.replay_check import check_replay
from kernelgauge_runners.timers import CUPTI_COLD, GRAPH_COLD, GRAPH_WARM, metric_of
from kernelgauge_runners.timers.capture import NotCapturableError
from kernelgauge_runners.timers.copies import Copies, Inputs
from kernelgauge_runners.timers.cupti import NoGpuWorkError, ProfiledCall, profile_interleaved
from kernelgauge_runners.timers.graph import GraphSampler
from kernelgauge_runners.timers.sampling import Sampler, sample_interleaved
from kernelgauge_runners.timers.wall_clock import WallClockSampler
from kernelgauge_runners.timers.workload import Outcome, Trial, Workload, call_once, synchronize, try_out
from kernelgauge_runners.workers.messages import Compiled, Finished, Measure, Reply, Working


@dataclass
class _Entrant:
    """A cell that has passed its check."""

    workload: Workload
    peak_bytes: int | None
    samplers: dict[str, Sampler] = field(default_factory=dict)
    samples: dict[str, list[float]] = field(default_factory=dict)
    fingerprint: Fingerprint | None = None
    not_captured: str | None = None


def measure_case(request: Measure, reply: Callable[[Reply], None]) -> None:
    """Each cell gets one `Finished`. An error that leaves the process unfit for more is raised."""
    benchmark = request.cells[0].benchmark  # may import the suite, whose own settings stay
    with restoring_settings():
        _CaseRun(benchmark, request, reply).run([planned.cell for planned in request.cells])


class _CaseRun:
    def __init__(self, benchmark: Benchmark, request: Measure, reply: Callable[[Reply], None]) -> None:
        self._benchmark = benchmark
        self._device = request.device
        self._timers = request.timers
        self._reply = reply
        self._entrants: dict[Cell, _Entrant] = {}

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
                self._admit(sharing)
        if self._entrants:
            # What is raised from here on has no single culprit, and the supervisor tries each cell alone.
            self._reply(Working(tuple(self._entrants), "timing"))
            for timer in self._timers:
                self._profile() if timer == CUPTI_COLD else self._sample(timer)
            synchronize(self._device)
        for cell, entrant in self._entrants.items():
            self._reply(Finished(cell, _results(cell, entrant), entrant.not_captured))

    def _admit(self, cells: list[Cell]) -> None:
        inputs = expected = None
        with self._step(cells, "the case function", shared=True):
            seed(cells[0], self._device)
            inputs = Inputs(self._benchmark.make_case(cells[0], self._device))
        if inputs and self._benchmark.reference:
            with self._step(cells, "the reference", shared=True):
                seed(cells[0], self._device)
                expected = call_once(self._benchmark.reference, inputs)
        if inputs and (expected or not self._benchmark.reference):
            for cell in cells:
                with self._step([cell], "the provider"):
                    self._check(cell, inputs, expected)

    def _check(self, cell: Cell, inputs: Inputs, expected: Outcome | None) -> None:
        meter = CompileMeter()
        function = self._benchmark.make_function(cell, self._device)
        call_once(function, inputs)  # not checked: an autotuner runs an in-place kernel many times over
        synchronize(self._device)
        if seconds := meter.seconds():
            self._reply(Compiled(cell, seconds))
        seed(cell, self._device)
        trial = try_out(function, inputs, self._device)
        for find in (find_difference, find_gradient_difference):
            if expected and (difference := find(trial.outcome, expected, inputs)):
                self._end(cell, "incorrect", difference)
                return
        entrant = _Entrant(trial.workload, trial.peak_bytes)
        if self._device == "cuda" and CUPTI_COLD not in self._timers:
            self._capture(entrant, trial)
        for timer in set(self._timers) - {GRAPH_COLD, GRAPH_WARM, CUPTI_COLD}:
            entrant.samplers[timer] = WallClockSampler(trial.workload, self._device)
        self._entrants[cell] = entrant

    def _capture(self, entrant: _Entrant, trial: Trial) -> None:
        wanted = [timer for timer in self._timers if timer in (GRAPH_COLD, GRAPH_WARM)]
        try:
            # A graph also gives the fingerprint, so one is made even if no timer needs it.
            graphs = {timer: GraphSampler(trial.workload, cold=timer == GRAPH_COLD) for timer in wanted or [GRAPH_WARM]}
            for graph in graphs.values():
                check_replay(graph, trial)
        except NotCapturableError as error:
            entrant.not_captured = str(error)
            return
        entrant.samplers |= {timer: graphs[timer] for timer in wanted}
        entrant.fingerprint = fingerprint_of(graph.launches) if graph.launches else None

    def _sample(self, timer: str) -> None:
        samplers = {cell: one.samplers[timer] for cell, one in self._entrants.items() if timer in one.samplers}
        for cell, samples in sample_interleaved(samplers).items():
            self._entrants[cell].samples[timer] = samples

    def _profile(self) -> None:
        calls = {cell: _profiled_call(entrant.workload) for cell, entrant in self._entrants.items()}
        for (cell, call), found in zip(calls.items(), profile_interleaved(list(calls.values())), strict=True):
            if found.samples:
                call.prepare()
                self._entrants[cell].samples[CUPTI_COLD] = found.samples
                self._entrants[cell].fingerprint = fingerprint_of(identify(found.launches, call.call))
            else:
                del self._entrants[cell]
                self._end(cell, "error", str(NoGpuWorkError()))

    @contextmanager
    def _step(self, cells: Sequence[Cell], step: str, *, shared: bool = False) -> Iterator[None]:
        working = Working(tuple(cells), step, shared)
        self._reply(working)
        try:
            yield
            synchronize(self._device)
        except BaseException as error:  # what pytest.importorskip raises is no Exception
            if is_out_of_memory(error) or not _device_works(self._device):
                raise
            for cell in cells:
                self._entrants.pop(cell, None)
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


def _profiled_call(workload: Workload) -> ProfiledCall:
    copies = Copies(workload.inputs)
    return ProfiledCall(partial(copies.sets[0].pass_to, workload.function), partial(copies.restore, workload.written))


def _results(cell: Cell, entrant: _Entrant) -> list[Result]:
    case = entrant.workload.inputs.case
    declared = {name: float(amount) for name in ("bytes_moved", "flops") if (amount := getattr(case, name)) is not None}
    results = []
    for timer, samples in entrant.samples.items():
        metric = metric_of(timer)
        work = declared if metric == "latency" else {}
        rounded = [float(f"{sample:.6g}") for sample in samples]
        results.append(result_of(cell, metric=metric, timer=timer, unit="us", samples=rounded, **work))
    if results:
        results[0].fingerprint = entrant.fingerprint
    if entrant.peak_bytes is not None:
        results.append(result_of(cell, metric="peak_memory", unit="B", value=float(entrant.peak_bytes)))
    return results
