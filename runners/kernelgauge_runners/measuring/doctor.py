"""The checks of `kernelgauge doctor`: whether this host is fit to measure on, and how noisy it is."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from kernelgauge.document.cells import Cell
from kernelgauge.document.schema import FAILED_STATUSES, GpuState, Result
from kernelgauge.document.units import format_value
from kernelgauge_runners.evidence.nvml import SUSPECT_REASONS
from kernelgauge_runners.interruption import StoppedError
from kernelgauge_runners.measuring.messages import Described
from kernelgauge_runners.measuring.options import MeasureOptions
from kernelgauge_runners.measuring.session import open_session
from kernelgauge_runners.planning.suites import PlannedCell, load_suite

_SUITE = "kernelgauge_runners.measuring.doctor_suite"
_PROCESSES = 6
_LARGEST_SPREAD = 0.01  # a 3% change is then three deviations


@dataclass(frozen=True)
class Finding:
    """The outcome of one check."""

    topic: str
    verdict: Literal["ok", "unknown", "problem"]
    detail: str


def examine(options: MeasureOptions) -> list[Finding]:
    """Time a few kernels in several fresh processes, and check the setup, the card's state and the noise."""
    cells = [PlannedCell(_SUITE, cell) for benchmark in load_suite(_SUITE).values() for cell in benchmark.cells()]
    results: list[Result] = []
    with open_session(options, [_SUITE]) as session:
        findings = list(_judge_setup(session.described, chosen=options.device is not None))
        try:
            for _ in range(_PROCESSES):
                session.end_worker()
                session.measure(cells, lambda _, found: results.extend(found))
        except StoppedError:
            return [*findings, Finding("Noise", "problem", "the measurement was cut short")]
        if state := session.gpu_state():
            findings += [*judge_state(state), judge_fingerprints(results)]
    return [*findings, *judge_results(results)]


def judge_state(state: GpuState) -> Iterator[Finding]:
    if state.other_processes is None:
        yield Finding("Other processes", "unknown", "NVML does not list them, so a busy neighbour would go unnoticed")
    elif state.other_processes:
        yield Finding("Other processes", "problem", f"{state.other_processes} on this GPU; results would be tainted")
    else:
        yield Finding("Other processes", "ok", "none")
    if state.throttle_reasons is None:
        yield Finding("Throttling", "unknown", "NVML does not answer; a container needs the utility capability")
    else:
        verdict: Literal["ok", "problem"] = "problem" if SUSPECT_REASONS & set(state.throttle_reasons) else "ok"
        yield Finding("Throttling", verdict, ", ".join(state.throttle_reasons).replace("_", " ") or "none")
    readings = {
        "SM {:.0f} MHz": state.sm_clock_mhz,
        "memory {:.0f} MHz": state.memory_clock_mhz,
        "{:.0f} °C": state.temperature_celsius,
        "{:.0f} W": state.power_watts,
    }
    known = [text.format(reading) for text, reading in readings.items() if reading is not None]
    yield Finding("Clocks", "ok" if known else "unknown", ", ".join(known) or "NVML does not answer")


def judge_fingerprints(results: Sequence[Result]) -> Finding:
    if any(result.fingerprint for result in results):
        return Finding("Fingerprints", "ok", "the driver lists a graph's kernels")
    return Finding("Fingerprints", "unknown", "the driver does not list a graph's kernels; use --timer cupti-cold")


def judge_results(results: Sequence[Result]) -> Iterator[Finding]:
    """Report failures and taints, and the noise floor: each cell's standard deviation between processes."""
    problems = {
        result.tainted or result.message for result in results if result.tainted or result.status in FAILED_STATUSES
    }
    for problem in sorted(filter(None, problems)):
        yield Finding("While measuring", "problem", problem)
    timings: dict[Cell, list[Result]] = defaultdict(list)
    for result in results:
        if result.metric == "latency" and result.value:
            timings[result.cell].append(result)
    for cell, found in timings.items():
        if len(values := [result.value or 0.0 for result in found]) > 1:
            spread = statistics.stdev(values) / statistics.mean(values)
            kernel = f"a {cell.benchmark} that takes {format_value(statistics.median(values), 'us')}"
            if clocks := [result.sm_clock_mhz for result in found if result.sm_clock_mhz]:
                kernel += f" at {statistics.median(clocks):,.0f} MHz"
            detail = f"{spread:.2%} between {len(values)} processes, for {kernel}"
            if spread > _LARGEST_SPREAD:
                yield Finding("Noise floor", "problem", f"{detail}; over {_LARGEST_SPREAD:.0%}, it hides a 3% change")
            else:
                yield Finding("Noise floor", "ok", detail)


def _judge_setup(described: Described, *, chosen: bool) -> Iterator[Finding]:
    device, environment = described.device, described.environment
    if described.kind == "cpu" and not chosen:
        yield Finding("Device", "problem", f"torch finds no GPU, so a run would time the CPU ({device.name})")
    else:
        bandwidth = device.copy_bandwidth and f"copies at {format_value(device.copy_bandwidth, 'GB/s')}"
        yield Finding("Device", "ok", ", ".join(filter(None, (device.model, device.uuid, bandwidth or None))))
    versions = [
        f"{name} {version or 'not found'}{' (local build)' if name in environment.local_builds else ''}"
        for name, version in environment.versions.items()
    ]
    yield Finding("Software", "ok", ", ".join(versions))
