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
from kernelgauge.importers.labels import read_label, tidy_unit
from kernelgauge.units import BYTES, TIME, Better, parse_unit
from kernelgauge_runners.capture.journal import Began, Outcome, Timing
from kernelgauge_runners.capture.options import CaptureOptions
from kernelgauge_runners.measuring.failures import result_of, without_timing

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
    return read_label(began.label).unit or (options.unit and tidy_unit(options.unit))


def matching_samples(values: Sequence[float], unit: str, timings: Sequence[Timing]) -> list[float] | None:
    """The samples, in `unit`, that the returned centre and bounds were made of. None unless that can be shown."""
    parsed = parse_unit(unit)
    if parsed.dimension is not TIME:
        return None
    for timing in reversed(timings):
        if timing.samples and min(timing.samples) > 0 and (scale := _scale(values, timing, 1000 / parsed.scale)):
            return [float(f"{sample * scale:.8g}") for sample in timing.samples]
    return None


def _scale(values: Sequence[float], timing: Timing, conversion: float) -> float | None:
    samples, summary = timing.samples, timing.summary
    candidates = summary or [statistics.median(samples), statistics.fmean(samples), min(samples), max(samples)]
    if any(math.isclose(values[0], one * conversion, rel_tol=_TOLERANCE) for one in candidates):
        return conversion
    # Any one number is some multiple of a time, but three, with the bounds in either order, are not by chance.
    if len(values) == len(summary) == 3 and len(set(summary)) > 1 and min(summary) > 0:
        scale = values[0] / summary[0]
        pairs = zip(sorted(values), sorted(summary), strict=True)
        if all(math.isclose(value, one * scale, rel_tol=_TOLERANCE) for value, one in pairs):
            return scale
    return None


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
    )


def _unit_and_direction(began: Began, options: CaptureOptions) -> tuple[str, Better | None]:
    said = f"its ylabel is {began.label!r}" if began.label else "it has no ylabel"
    unit = unit_of(began, options)
    if not unit:
        raise UserError(f"The unit of {began.benchmark} cannot be told, as {said}; pass --unit.")
    better = read_label(began.label).better
    if better or parse_unit(unit).dimension:
        return unit, better
    if options.better is None:
        raise UserError(f"Whether more {unit} is better in {began.benchmark} cannot be told, as {said}; pass --better.")
    return unit, options.better
