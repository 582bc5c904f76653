"""NVBench's `--csv` output, read as the same series as its JSON.

All benchmarks share one header, to which each adds its new axes and summaries in turn. So the axes of any but the first
stand among the figures.
"""

from __future__ import annotations

import math
import re

from kernelgauge.document.cells import Params, Scalar
from kernelgauge.importers.columns import measured_entry
from kernelgauge.importers.log_tables import Section, read_sections
from kernelgauge.importers.numbers import DecimalMark, find_decimal_mark, is_number, parse_number, parse_param
from kernelgauge.importers.reading import Entry, Reading
from kernelgauge.importers.roles import is_aside, is_irregular, may_change
from kernelgauge.importers.table import Row, header_key, take_rows

NAME = "NVBench CSV"

_NEEDED = ("benchmark", "device", "devicename", "skipped")
_TIMES = {"gputimesec": None, "cputimesec": "cpu_time", "batchgpusec": "batch_time"}
_SUMMARIES = {
    "samples",
    "noise",
    "batch",
    "bwutil",
    "bwpeak",
    "hbwpeak",
    "loadeff",
    "storeeff",
    "l1hitrate",
    "l2hitrate",
}
_HAS_UNIT = re.compile(r"\((?:sec|bytes|elem/sec|bytes/sec)\)", re.IGNORECASE)
_NUMBERED = re.compile(r"\.\d+$")  # as pandas tells twins apart


def read(lines: list[str], reading: Reading) -> bool:
    return read_sections(lines, reading, _NEEDED, _read_section)


def _read_section(section: Section, lines: list[str], reading: Reading) -> None:
    headers = [_NUMBERED.sub("", header) for header in section.headers]
    keys = [header_key(header) for header in headers]
    benchmark, device, gpu, skipped = map(keys.index, _NEEDED)
    rows = take_rows(section.rows(lines, reading, lambda cells: cells[skipped].casefold() in ("yes", "no")), len(keys))
    times = [index for index, key in enumerate(keys) if key in _TIMES]
    mark = section.decimal((row.cells[index] for row in rows for index in times), reading)
    by_benchmark: dict[str, list[Row]] = {}
    for row in rows:
        by_benchmark.setdefault(row.cells[benchmark], []).append(row)
    for name, states in by_benchmark.items():
        axes = _find_axes(headers, keys, states, states[0] is rows[0], mark, reading)
        for row in states:
            params = {axis: _param(row.cells[index], mark) for index, axis in axes.items() if row.cells[index]}
            run = reading.run(row.cells[gpu], card=row.cells[device] or None)
            if row.cells[skipped].casefold() == "yes":
                run.entries.append(Entry(f"line {row.line}", name, params, status="skipped"))
            else:
                figures = {key: cell for key, cell in zip(keys, row.cells, strict=True) if cell}
                run.entries += _entries(f"line {row.line}", name, params, figures, mark, reading)


def _param(text: str, mark: DecimalMark) -> Scalar:
    if not is_number(text):
        return text  # it has no boolean axes
    return parse_param(text, find_decimal_mark([text])[0] or mark)


def _entries(
    place: str, benchmark: str, params: Params, figures: dict[str, str], mark: DecimalMark, reading: Reading
) -> list[Entry]:
    entries = []
    for key, metric in _TIMES.items():
        if key in figures:
            is_main = key == "cputimesec" and "gputimesec" not in figures  # a benchmark of the CPU alone
            entry = Entry(place, benchmark, params, unit="s", metric=None if is_main else metric)
            entries.append(measured_entry(entry, figures[key], mark, reading))
            if entry.metric is None:
                entry.derive_work(parse_number(figures.get("globalmembwbytessec", ""), mark), "B/s")
    return entries or [Entry(place, benchmark, params)]


def _find_axes(
    headers: list[str], keys: list[str], states: list[Row], is_first: bool, mark: DecimalMark, reading: Reading
) -> dict[int, str]:
    """The columns that are one benchmark's axes. Its own summaries, such as a count of elements, are not."""
    _, device, _, skipped = fixed = [keys.index(key) for key in _NEEDED]
    filled = [index for index, name in enumerate(headers) if name and all(row.cells[index] for row in states)]
    if reading.hints.axes is not None:
        reading.used_hints.add("axes")
        names = {header_key(name): name for name in reading.hints.axes}
        return {index: names[keys[index]] for index in reversed(filled) if keys[index] in names}
    first_time = next((index for index, key in enumerate(keys) if key in _TIMES), len(keys))
    has_skips = any(row.cells[skipped].casefold() == "yes" for row in states)  # those rows hold nothing but axes
    axes: dict[int, str] = {}
    cases: list[tuple[str, ...]] = [(row.cells[device],) for row in states]
    for index in filled:
        cells = [row.cells[index] for row in states]
        if index in fixed or keys[index].endswith("pow2") or is_aside(headers[index]):
            continue
        longer = [(*case, cell) for case, cell in zip(cases, cells, strict=True)]
        if not (index < skipped < first_time or has_skips):
            is_summary = _HAS_UNIT.search(headers[index]) or _is_summary(index, keys, states[0])
            if is_summary or (is_first and skipped < index < first_time and keys[0] == "benchmark"):
                continue
            is_needed = len(set(longer)) > len(set(cases))
            is_found = (
                may_change(headers[index], cells) or is_irregular(cells) or _is_derived(index, keys, states, mark)
            )
            if is_found and not is_needed and f"{keys[index]}pow2" not in keys:
                continue
        axes[index], cases = headers[index], longer
    return axes


def _is_summary(index: int, keys: list[str], row: Row) -> bool:
    """`Batch` counts samples beside `Batch GPU`, and is an axis elsewhere."""
    beside = [key for key, cell in zip(keys[index - 1 : index + 2], row.cells[index - 1 :], strict=False) if cell]
    return keys[index] in _SUMMARIES and (keys[index] != "batch" or "batchgpusec" in beside)


def _is_derived(index: int, keys: list[str], states: list[Row], mark: DecimalMark) -> bool:
    """Whether a column holds measured fractions, or the count of elements from which the rate was worked out."""
    numbers = [parse_number(row.cells[index], mark) for row in states]
    if any(n and not n.is_integer() and float(f"{n:.4g}") != n for n in numbers):
        return True
    figures = {key: parse_number(cell, mark) for key, cell in zip(keys, states[0].cells, strict=True) if cell}
    count = (figures.get("elemselemsec") or 0) * (figures.get("gputimesec") or 0)
    return bool(count) and math.isclose(count, numbers[0] or 0, rel_tol=1e-4)
