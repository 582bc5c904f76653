"""Reads any table's rows as entries: Triton's, with a column for each provider, or one with a result in each row."""

from __future__ import annotations

import re
from collections import Counter

from kernelgauge.document import limits
from kernelgauge.document.cells import Params
from kernelgauge.document.schema import Commit, Status
from kernelgauge.document.units import BYTE_RATE, FLOP_RATE, TIME, parse_unit
from kernelgauge.errors import UserError
from kernelgauge.importers.labels import is_quantity, states_direction, tidy_unit, words
from kernelgauge.importers.layout import Column, Layout, find_layout
from kernelgauge.importers.numbers import (
    DecimalMark,
    has_spread,
    is_blank,
    is_missing,
    parse_param,
    parse_quantity,
    parse_status,
)
from kernelgauge.importers.reading import Entry, FoundRun, Reading
from kernelgauge.importers.table import Row, Table

NO_NAME = "Skipped {} without a benchmark's name"

_YES = re.compile(r"[✓✔✅]|(?:ok|pass(?:ed)?|succe\w+|true|y(?:es)?|correct|valid|done|completed?|no errors?)\b", re.I)
_NO = re.compile(r"[✗✘✖❌×]|(?:false|no?|invalid)$|not (?:ok|correct|passed)\b", re.I)
_NONE_OF = re.compile(r"\b(?:0|no|without)[ _]\w+", re.I)  # as in 0 errors
_CORRECTNESS: dict[int, Status] = {0: "incorrect", 1: "ok"}
_EXIT_CODES: dict[int, Status] = {0: "ok"}  # a status of 1 may be a failure, or true


def read_table(table: Table, reading: Reading, *, named_by_title: bool = False) -> Layout:
    """Add the rows to the reading's runs, which are one for each commit, GPU and toolchain."""
    layout = find_layout(table, reading, named_by_title=named_by_title)
    series = _name_series(table, layout, reading)
    runs = {(run.commit and run.commit.sha, run.gpu, *run.environment.items()): run for run in reading.runs}
    for row in table.rows:
        said = {role: row.cells[index] for role, index in layout.roles.items()}
        if not said.get("benchmark", "named"):
            reading.count(NO_NAME, "row", f"line {row.line}")
            continue
        sha, gpu = said.get("commit") or None, said.get("gpu") or None
        versions: Params = {name: row.cells[index] for name, index in layout.versions.items() if row.cells[index]}
        if (key := (sha, gpu, *versions.items())) not in runs:
            commit = Commit(sha=sha[: limits.NAME_LENGTH]) if sha else None
            runs[key] = FoundRun(gpu=gpu, host=said.get("host"), commit=commit, environment=versions)
            reading.runs.append(runs[key])
        note_time(runs[key], said.get("date"), reading)
        benchmark = said.get("benchmark") or table.title or reading.default_benchmark()
        params = read_params(table, row, layout.axes)
        if len(params) < len(layout.axes) and not layout.one_result_a_row:
            what = "Read {} with an empty input as lacking it" if params else "Skipped {} whose inputs are empty"
            reading.count(what, "row", f"line {row.line}")
            if not params:
                continue
        if failure := _find_failure(table, row, layout.verdicts, reading):
            case = Entry(f"line {row.line}", benchmark, params, said.get("provider", series[0][0]))
            case.status, case.message = failure
            runs[key].entries.append(case)
            continue
        for column, (provider, metric) in zip(layout.values, series, strict=True):
            entry = Entry(
                f"line {row.line}, column {column.header!r}{f' of {table.title}' if table.title else ''}",
                benchmark,
                params,
                said.get("provider", provider),
                unit=_unit_of(column, layout, row, reading),
                better=column.label.better if states_direction(column.header) else None,
                metric=" ".join(filter(None, [said.get("metric"), metric])) or None,
                heading=column.header,
            )
            runs[key].entries.append(measured_entry(entry, row.cells[column.index], table.decimal, reading))
    return layout


def read_params(table: Table, row: Row, axes: dict[str, int]) -> Params:
    """An empty cell is a parameter that this row does not have. pandas writes None that way, and prints it as NaN."""
    params: Params = {}
    for name, index in axes.items():
        text = row.cells[index]
        if text == "none" or not is_missing(text):  # in lower case it is a word like any other: activation=none
            params[name] = text if "," in text and index in table.list_columns else parse_param(text, table.decimal)
    return params


def measured_entry(entry: Entry, text: str, mark: DecimalMark, reading: Reading) -> Entry:
    """The entry, with the value in a cell's text."""
    entry.value, unit = parse_quantity(text, mark)
    entry.unit = unit or entry.unit
    if entry.value is None and not is_blank(text):
        raise UserError(f"{entry.place} has {text!r}, which is not a number with a decimal {mark}.")
    if has_spread(text):
        reading.count("Left out the spread after {}", "value", entry.place)
    if entry.value == 0 and parse_unit(entry.unit or reading.hints.unit or "").dimension in (
        TIME,
        BYTE_RATE,
        FLOP_RATE,
    ):
        entry.tainted = "the file gives 0, as scripts do for a case that they did not run"
        reading.count("Marked {} of 0 as tainted", "value", entry.place)
    return entry


def note_time(run: FoundRun, text: str | None, reading: Reading) -> None:
    """A run was measured when the first of its rows was."""
    run.dated_by_rows = True
    if moment := reading.moment(text):
        run.measured_at = min(moment, run.measured_at or moment)


def _unit_of(column: Column, layout: Layout, row: Row, reading: Reading) -> str | None:
    """A column of units serves the results whose headers have none. If all have one, it must not contradict them."""
    own, in_row = column.label.unit, row.cells[layout.roles["unit"]] if "unit" in layout.roles else None
    if not own or not in_row:
        return own or in_row
    stated, other = parse_unit(own), parse_unit(tidy_unit(in_row))
    is_used = any(not c.label.unit or parse_unit(c.label.unit) == other for c in layout.values)
    if is_used or stated.dimension is None or stated.dimension is not other.dimension:
        return own
    if parse_unit(tidy_unit(reading.hints.unit or "")) not in (stated, other):
        raise UserError(f"line {row.line} gives the unit {in_row}, but {column.header!r} says {own}; pass --unit.")
    return reading.hints.unit


def _name_series(table: Table, layout: Layout, reading: Reading) -> list[tuple[str, str | None]]:
    """Each column's provider and metric. The unit gives the metric, unless that would make two columns one series."""
    named = []
    of_rows = next(filter(None, table.column(layout.roles["unit"])), None) if "unit" in layout.roles else None
    for column in layout.values:
        is_processor = set(words(column.name)) <= {"cpu", "cuda", "gpu", "kernel"}
        is_provider = "provider" not in layout.roles and (is_processor or not is_quantity(column.name))
        alone_in_row = layout.one_result_a_row and len(layout.values) == 1
        provider = column.name if is_provider and not alone_in_row else ""
        named.append((provider, parse_unit(column.label.unit or of_rows or reading.hints.unit or "").stored))
    clashes = Counter(named)
    return [
        (provider, "_".join(words(column.header if provider else column.name)) if clashes[provider, unit] > 1 else None)
        for column, (provider, unit) in zip(layout.values, named, strict=True)
    ]


def _find_failure(table: Table, row: Row, columns: list[int], reading: Reading) -> tuple[Status, str] | None:
    for index in columns:
        header, text = table.headers[index], row.cells[index]
        status = _read_verdict(text, of_correctness=words(header) != ["status"])
        if status is None:
            reading.count("Could not read {}, and kept the numbers", "verdict", f"{text!r} in line {row.line}")
        elif status != "ok":
            return status, f"{header}: {text}"
    return None


def _read_verdict(text: str, *, of_correctness: bool) -> Status | None:
    number = parse_param(text.replace(",", "."))
    if type(number) is int:
        return (_CORRECTNESS if of_correctness else _EXIT_CODES).get(number)
    said = words(_NONE_OF.sub("", text))
    named = next(filter(None, (parse_status(" ".join(said[start:])) for start in range(len(said)))), None)
    if is_missing(text) or (not named and _YES.match(text.replace("_", " "))):
        return "ok"
    if _NO.match(text) or said in (["fail"], ["failed"]):
        return "incorrect" if of_correctness else named or "error"
    return named
