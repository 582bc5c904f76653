"""Measures cells case by case."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from kernelgauge.cells import Cell
from kernelgauge.document import Result
from kernelgauge.suite import Skip
from kernelgauge_runners.measuring.options import Measurement, MeasureOptions
from kernelgauge_runners.planned_cell import PlannedCell
from kernelgauge_runners.timers import check_timer_names, choose_timers


def measure(
    cells: Sequence[PlannedCell], options: MeasureOptions, on_cell: Callable[[Cell, list[Result]], None]
) -> Measurement:
    import torch

    from kernelgauge_runners.evidence.device import choose_device, describe_device
    from kernelgauge_runners.evidence.environment import describe_environment

    check_timer_names(options.timers)
    kind = choose_device(options.device)
    timer = choose_timers(options.timers, kind)[0]
    if kind == "cuda":
        from kernelgauge_runners.timers.capture import timing_stream

        torch.cuda.set_stream(timing_stream())
    results = []
    for _, group in itertools.groupby(cells, lambda one: (one.source, one.cell.benchmark, one.cell.params_key)):
        for cell, fields in _measure_case(list(group), kind, timer).items():
            results.append(Result(benchmark=cell.benchmark, params=cell.params, provider=cell.provider, **fields))
            on_cell(cell, results[-1:])
    environment = describe_environment(kind, options.packages)
    return Measurement(describe_device(kind), environment.versions, environment.local_builds, None, results, False)


def _measure_case(cells: list[PlannedCell], device: str, timer: str) -> dict[Cell, dict[str, Any]]:
    import torch

    from kernelgauge_runners.measuring.checking import find_difference
    from kernelgauge_runners.timers.copies import Inputs
    from kernelgauge_runners.timers.graph import GraphSampler
    from kernelgauge_runners.timers.sampling import Sampler, sample_interleaved
    from kernelgauge_runners.timers.wall_clock import WallClockSampler
    from kernelgauge_runners.timers.workload import call_once, try_out

    benchmark = cells[0].benchmark
    found: dict[Cell, dict[str, Any]] = {}
    samplers: dict[Cell, Sampler] = {}
    for cell in (planned.cell for planned in cells):
        try:
            if device == "cpu" and benchmark.providers[cell.provider].gpu_only:
                raise Skip("needs a GPU")
            torch.manual_seed(0)
            inputs = Inputs(benchmark.make_case(cell, device))
            function = benchmark.make_function(cell, device)
            call_once(function, inputs)
            trial = try_out(function, inputs, device)
            expected = call_once(benchmark.reference, inputs) if benchmark.reference else None
            if expected and (problem := find_difference(trial.outcome, expected, inputs)):
                found[cell] = {"status": "incorrect", "message": problem}
                continue
            on_gpu = device == "cuda"
            samplers[cell] = (
                GraphSampler(trial.workload, cold=True) if on_gpu else WallClockSampler(trial.workload, "cpu")
            )
            found[cell] = {
                "timer": timer,
                "unit": "us",
                "bytes_moved": inputs.case.bytes_moved,
                "flops": inputs.case.flops,
            }
        except Skip as skip:
            found[cell] = {"status": "skipped", "message": str(skip)}
        except Exception as error:
            found[cell] = {"status": "error", "message": f"{type(error).__name__}: {error}"}
    for cell, samples in sample_interleaved(samplers).items():
        found[cell] |= {"samples": samples, "value": statistics.median(samples)}
    return found
