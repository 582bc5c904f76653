"""Makes a result of what a script returned for a cell, and merges the results of all scripts into one run."""

from __future__ import annotations

import math
import os
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from kernelgauge.document import limits
from kernelgauge.document.cells import Cell
from kernelgauge.document.parsing import describe_error
from kernelgauge.document.schema import FAILED_STATUSES, Result
from kernelgauge.document.units import BYTES, TIME, Better, parse_unit, size_direction
from kernelgauge.errors import UserError
from kernelgauge.importers.labels import Label, read_label, split_line_name, states_direction, tidy_unit
from kernelgauge_runners.capture.inside.params import as_name
from kernelgauge_runners.capture.journal import Began, Origin, Outcome, Timing
from kernelgauge_runners.capture.options import CaptureOptions
from kernelgauge_runners.measuring.failures import result_of, storable, without_timing

_TOLERANCE = 1e-6  # for a script that computes in float32


class ReportId(NamedTuple):
    """Identifies the report that measured a cell."""

    file: str
    function: str = ""
    ordinal: int = 1


@dataclass(frozen=True)
class Entry:
    """A result before merging. `metric` is what its report measures, even if this cell has failed."""

    result: Result
    report: ReportId
    metric: str | None
    source: str | None
    pid: int = 0
    origin: Origin | None = None


def read_result(began: Began, outcome: Outcome, options: CaptureOptions) -> Result:
    """Return a cell's result. Raise UserError if its unit or direction is unknown, or a document cannot hold it."""
    try:
        if outcome.status != "ok":
            return without_timing(began.cell, outcome.status, outcome.message or "")
        return _read_number(began, outcome, options)
    except ValidationError as error:
        raise UserError(f"Cannot store a cell of {began.benchmark}: {describe_error(error.errors()[0])}.") from None


def unit_of(began: Began, options: CaptureOptions) -> str | None:
    return _label_of(began).unit or (options.unit and tidy_unit(options.unit))


def merge(entries: Sequence[Entry], note: Callable[[str], None]) -> tuple[list[Result], dict[str, str]]:
    """Return one result for each series, the last of `entries`, and the scripts that repeat each benchmark."""
    names = _distinct_names(entries)
    for old in dict.fromkeys(benchmark for benchmark, _ in names):
        new = ", ".join(name for (benchmark, _), name in names.items() if benchmark == old)
        note(f"Several reports called {old} have the same cells, so they are kept as {new}.")
    cells: dict[Cell, dict[tuple[str | None, str], Result]] = defaultdict(dict)
    repeats: Counter[str] = Counter()
    sources: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        name = names.get((entry.result.benchmark, entry.report), entry.result.benchmark)
        result = entry.result.model_copy(update={"benchmark": name})
        series = cells[result.cell]
        for key, earlier in list(series.items()):
            both_ok = earlier.status == result.status == "ok"
            if key[0] == entry.metric and (key[1] == result.timer or not both_ok):
                repeats[name] += both_ok
                del series[key]
        series[entry.metric, result.timer] = result
        if entry.source:
            sources[name].add(entry.source)
    for name, count in (+repeats).items():
        note(f"{name} measured {count:,} of its cells again; the last result of each is kept.")
    results = [result for series in cells.values() for result in _storable(list(series.values()))]
    joined = {name: "\n".join(sorted(found)) for name, found in sources.items()}
    return results, {name: lines for name, lines in joined.items() if len(lines) <= limits.NAME_LENGTH}


def _read_number(began: Began, outcome: Outcome, options: CaptureOptions) -> Result:
    if not outcome.values:
        return without_timing(began.cell, "skipped", "the script returned no number")
    value = outcome.values[0]
    unit, better = (outcome.unit, outcome.better) if outcome.unit else _unit_and_direction(began, options)
    dimension = parse_unit(unit).dimension
    # Scripts return NaN, 0 or -1 for what they cannot run. Only a size can really be zero.
    if not math.isfinite(value) or (dimension and (value < 0 or (value == 0 and dimension is not BYTES))):
        return without_timing(began.cell, "skipped", f"the script returned {value:g}")
    samples = outcome.samples or _matching_samples(outcome.values, unit, outcome.timings)
    timer = "" if dimension is BYTES and not outcome.unit else outcome.timer
    timed = {
        "timer_revision": outcome.timer_revision,
        "sm_clock_mhz": outcome.sm_clock_mhz,
        "tainted": outcome.unsteady,
    }
    return result_of(
        began.cell,
        unit=unit,
        better=better,
        metric=outcome.metric,
        timer="+".join(filter(None, [timer, "quick" if began.quick else ""])),
        value=value,
        samples=samples and samples[:: math.ceil(len(samples) / limits.SAMPLES)],
        bytes_moved=outcome.bytes_moved,
        flops=outcome.flops,
        fingerprint=outcome.fingerprint,
        kernel_shares=outcome.fingerprint and outcome.fingerprint["shares"],
        message=outcome.message and storable(outcome.message),
        **(timed if timer else {}),
    )


def _label_of(began: Began) -> Label:
    ylabel = read_label(began.label)
    own = split_line_name(began.line_name, ylabel)[1]
    return ylabel if own.unit == ylabel.unit else own


def _unit_and_direction(began: Began, options: CaptureOptions) -> tuple[str, Better | None]:
    said = f"its ylabel is {began.label!r}" if began.label else "it has no ylabel"
    unit = unit_of(began, options)
    if not unit:
        raise UserError(f"The unit of {began.benchmark} cannot be told, as {said}; pass --unit.")
    better = _label_of(began).better
    if parse_unit(unit).dimension is BYTES and not states_direction(f"{began.label} {began.line_name}"):
        names = [began.benchmark, began.provider, began.line_name]
        better = size_direction(began.label, names) or better
    if better or parse_unit(unit).dimension:
        return unit, better
    if options.better is None:
        raise UserError(f"Whether more {unit} is better in {began.benchmark} cannot be told, as {said}; pass --better.")
    return unit, options.better


def _matching_samples(values: Sequence[float], unit: str, timings: Sequence[Timing]) -> list[float] | None:
    """Return the samples, in `unit`, that the returned centre and bounds were provably computed from."""
    parsed = parse_unit(unit)
    for timing in reversed(timings):
        if timing.samples and min(timing.samples + timing.summary) > 0:
            is_time = parsed.dimension is TIME
            if samples := _as_times(values, timing, 1000 / parsed.scale) if is_time else _as_rates(values, timing):
                return [float(f"{sample:.8g}") for sample in samples]
    return None


def _as_times(values: Sequence[float], timing: Timing, conversion: float) -> list[float] | None:
    samples, summary = timing.samples, timing.summary
    candidates = summary or [statistics.median(samples), statistics.fmean(samples), min(samples), max(samples)]
    is_converted = any(math.isclose(values[0], one * conversion, rel_tol=_TOLERANCE) for one in candidates)
    scale = conversion if is_converted else _common_factor(values, summary)
    return [sample * scale for sample in samples] if scale else None


def _as_rates(values: Sequence[float], timing: Timing) -> list[float] | None:
    work = _common_factor(values, [1 / time for time in timing.summary])
    return [work / sample for sample in timing.samples] if work else None


def _common_factor(values: Sequence[float], summary: Sequence[float]) -> float | None:
    """Return the factor from `summary` to `values`. It takes three numbers to show that one is no coincidence."""
    if not len(values) == len(summary) == 3 or len(set(summary)) == 1:
        return None
    factor = values[0] / summary[0]
    pairs = zip(sorted(values), sorted(summary), strict=True)
    return factor if all(math.isclose(value, one * factor, rel_tol=_TOLERANCE) for value, one in pairs) else None


def _storable(results: list[Result]) -> list[Result]:
    """Choose among one cell's results, since a status other than ok covers the whole cell: failed, ok, skipped."""
    failed = [result for result in results if result.status in FAILED_STATUSES]
    return failed[:1] or [result for result in results if result.status == "ok"] or results[:1]


def _distinct_names(entries: Sequence[Entry]) -> dict[tuple[str, ReportId], str]:
    """Return new benchmark names for the reports that share a name and a cell.

    In different files they all get one. If one kept the name, another would take over its series when captured alone.
    """
    reports: dict[tuple[Cell, str | None], dict[ReportId, None]] = defaultdict(dict)
    for entry in entries:
        reports[entry.result.cell, entry.metric][entry.report] = None
    clashing: dict[str, dict[ReportId, None]] = defaultdict(dict)
    for (cell, _), found in reports.items():
        if len(found) > 1:
            clashing[cell.benchmark] |= found
    return {(name, one): _qualify(name, one, list(group)) for name, group in clashing.items() for one in group}


def _qualify(name: str, report: ReportId, clashing: list[ReportId]) -> str:
    files = {Path(other.file).absolute() for other in clashing}
    if len(files) > 1:
        file = Path(report.file).absolute()
        same_stems = len({one.stem for one in files}) < len(files)
        name = f"{file.relative_to(os.path.commonpath(files)).with_suffix('') if same_stems else file.stem}.{name}"
    if any(other.file == report.file and other.function != report.function for other in clashing):
        name = f"{name}.{report.function or 'record'}"
    if any(other[:2] == report[:2] and other.ordinal < report.ordinal for other in clashing):
        name = f"{name}#{report.ordinal}"
    return as_name(name)
