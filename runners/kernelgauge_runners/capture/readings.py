"""Makes a result of what a script returned for a cell."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

from pydantic import ValidationError

from kernelgauge import limits
from kernelgauge.document import Result
from kernelgauge.document_json import describe_error
from kernelgauge.errors import UserError
from kernelgauge.importers.labels import Label, read_label, split_line_name, states_direction, tidy_unit
from kernelgauge.sizes import size_direction
from kernelgauge.units import BYTES, TIME, Better, parse_unit
from kernelgauge_runners.capture.journal import Began, Outcome, Timing
from kernelgauge_runners.capture.options import CaptureOptions
from kernelgauge_runners.measuring.failures import result_of, storable, without_timing

_TOLERANCE = 1e-6  # for a script that computes in float32


def read_result(began: Began, outcome: Outcome, options: CaptureOptions) -> Result:
    """Raises UserError if the unit or the direction cannot be told, or a document cannot hold the result."""
    try:
        if outcome.status != "ok":
            return without_timing(began.cell, outcome.status, outcome.message or "")
        return _read_number(began, outcome, options)
    except ValidationError as error:
        raise UserError(f"Cannot store a cell of {began.benchmark}: {describe_error(error.errors()[0])}.") from None


def unit_of(began: Began, options: CaptureOptions) -> str | None:
    return _label_of(began).unit or (options.unit and tidy_unit(options.unit))


def matching_samples(values: Sequence[float], unit: str, timings: Sequence[Timing]) -> list[float] | None:
    """The samples, in `unit`, that the returned centre and bounds were made of. None unless that can be shown."""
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
    """Any one number is some multiple of another, but three, with the bounds in either order, are not by chance."""
    if not len(values) == len(summary) == 3 or len(set(summary)) == 1:
        return None
    factor = values[0] / summary[0]
    pairs = zip(sorted(values), sorted(summary), strict=True)
    return factor if all(math.isclose(value, one * factor, rel_tol=_TOLERANCE) for value, one in pairs) else None


def _read_number(began: Began, outcome: Outcome, options: CaptureOptions) -> Result:
    if not outcome.values:
        return without_timing(began.cell, "skipped", "the script returned no number")
    value = outcome.values[0]
    unit, better = (outcome.unit, outcome.better) if outcome.unit else _unit_and_direction(began, options)
    dimension = parse_unit(unit).dimension
    # Scripts return NaN, 0 or -1 for what they cannot run. Only a size can really be zero.
    if not math.isfinite(value) or (dimension and (value < 0 or (value == 0 and dimension is not BYTES))):
        return without_timing(began.cell, "skipped", f"the script returned {value:g}")
    samples = outcome.samples or matching_samples(outcome.values, unit, outcome.timings)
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
