"""Reads any table's rows as entries: Triton's, with a column for each provider, or one with a result in each row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from kernelgauge.document import limits
from kernelgauge.document.cells import Params
from kernelgauge.document.schema import Status
from kernelgauge.document.sizes import FileTooLargeError
from kernelgauge.document.units import BYTE_RATE, FLOP_RATE, TIME, parse_unit
from kernelgauge.errors import UserError
from kernelgauge.importers.labels import is_quantity, split_header, states_direction, tidy_unit, words
from kernelgauge.importers.layout import Layout, find_layout
from kernelgauge.importers.numbers import (
    DecimalMark,
    has_spread,
    is_blank,
    is_missing,
    parse_param,
    parse_quantity,
)
from kernelgauge.importers.reading import Entry, FoundRun, Reading
from kernelgauge.importers.roles import Column, is_unlike
from kernelgauge.importers.table import Row, Table
from kernelgauge.importers.verdicts import names_verdict, read_verdict

NO_NAME = "Skipped {} without a benchmark's name"


def read_table(table: Table, reading: Reading, *, named_by_title: bool = False) -> Layout:
    """Add the rows to the reading's runs, which are one for each commit, GPU and toolchain."""
    layout = find_layout(table, reading, named_by_title=named_by_title)
    series = _name_series(table, layout, reading)
    if len(table.rows) * len(layout.values) > limits.RESULTS:
        raise FileTooLargeError(limits.RESULTS, "results in a table")
    params_of = params_reader(table, layout.axes, reading)
    verdicts = {
        index: _read_verdicts(table, index, reading)
        for index in {*layout.verdicts}.union(*layout.own_verdicts.values())
    }
    first_params: dict[str, Params] = {}
    for row in table.rows:
        said = {role: row.cells[index] for role, index in layout.roles.items()}
        if not said.get("benchmark", "named"):
            reading.count(NO_NAME, "row", f"line {row.line}")
            continue
        versions: Params = {name: row.cells[index] for name, index in layout.versions.items() if row.cells[index]}
        run = reading.run(said.get("gpu"), said.get("commit"), versions)
        run.host = run.host or said.get("host")
        note_time(run, said.get("date"), reading)
        benchmark = said.get("benchmark") or table.title or reading.default_benchmark()
        params = params_of(row)
        if not params and layout.axes and not layout.one_result_a_row:
            reading.count("Skipped {} whose inputs are empty", "row", f"line {row.line}")
            continue
        # Other benchmarks may have other inputs. Within one, an empty cell may be a spreadsheet's merged cell.
        expected = first_params.setdefault(benchmark, params) if layout.one_result_a_row else layout.axes
        if expected.keys() - params.keys():
            reading.count("Read {} with an empty input as lacking it", "row", f"line {row.line}")
        for column, (provider, metric) in zip(layout.values, series, strict=True):
            own = layout.own_verdicts.get(column.index, [])
            found = [(at, verdicts[at][row.cells[at]]) for at in (*own, *layout.verdicts)]
            doubts = [(at, status, f"{table.headers[at]}: {row.cells[at]}") for at, status in found if status != "ok"]
            failures = [(status, text) for at, status, text in doubts if status and (at in own or layout.is_one_case)]
            if failures:
                case = Entry(f"line {row.line}", benchmark, params, said.get("provider", provider))
                case.status, case.message = failures[0]
                run.entries.append(case)
                continue
            text = row.cells[column.index]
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
            if not _is_verdict(entry, text, run) and _has_fitting_unit(entry, said.get("metric", ""), reading):
                _taint(entry, [(status, text) for _, status, text in doubts], reading)
                run.entries.append(measured_entry(entry, text, table.decimal, reading))
    return layout


def params_reader(table: Table, axes: dict[str, int], reading: Reading) -> Callable[[Row], Params]:
    """An empty cell is a parameter that this row does not have. pandas writes None that way, and prints it as NaN."""
    marks = {index: None if table.holds_lists(index, reading) else table.decimal for index in axes.values()}

    def params_of(row: Row) -> Params:
        cells = ((name, row.cells[index], marks[index]) for name, index in axes.items())
        # In lower case, none is a word like any other: activation=none.
        return {name: parse_param(text, mark) for name, text, mark in cells if text == "none" or not is_missing(text)}

    return params_of


def measured_entry(entry: Entry, text: str, mark: DecimalMark, reading: Reading) -> Entry:
    """The entry, with the value in a cell's text."""
    entry.value, unit = parse_quantity(text, mark)
    entry.unit = unit or entry.unit
    if entry.value is None and not is_blank(text):
        raise UserError(f"{entry.place} has {text!r}, which is not a number with a decimal {mark}.")
    if has_spread(text):
        reading.count("Left out the spread after {}", "value", entry.place)
    return taint_zero(entry, reading)


def taint_zero(entry: Entry, reading: Reading) -> Entry:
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


def _is_verdict(entry: Entry, text: str, run: FoundRun) -> bool:
    """Whether the row's metric is one such as `correct`. If it tells of a failure, the run gets that."""
    metric = entry.metric or ""
    status = read_verdict(metric, text) if names_verdict(metric) else None
    if status and status != "ok":
        message = f"{metric}: {text}"
        run.entries.append(
            Entry(entry.place, entry.benchmark, entry.params, entry.provider, status=status, message=message)
        )
    return status is not None


def _has_fitting_unit(entry: Entry, metric: str, reading: Reading) -> bool:
    """A row's metric may bring its unit, as `latency_us` does, or show that --unit is not meant for it."""
    entry.unit = entry.unit or split_header(metric)[1].unit
    if entry.unit or not is_unlike(metric, reading.hints.unit or ""):
        return True
    reading.count("Left out {} of a metric that --unit does not fit", "value", f"{metric} in {entry.place}")
    return False


def _taint(entry: Entry, verdicts: list[tuple[Status | None, str]], reading: Reading) -> None:
    for status, text in verdicts[:1]:
        why = "blames the whole row" if status else "is not understood"
        entry.tainted = f"the file's verdict {text[:100]!r} {why}"
        reading.count(f"Marked {{}} as tainted, since a verdict {why}", "value", f"{text} in {entry.place}")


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


def _read_verdicts(table: Table, index: int, reading: Reading) -> dict[str, Status | None]:
    """What each text of a column says. An unknown word is in doubt, None, only beside one that means success."""
    found = {text: read_verdict(table.headers[index], text) for text in set(table.column(index))}
    if "ok" in found.values():
        return found
    for text in sorted(text for text, status in found.items() if status is None):
        reading.count("Could not read {}, and kept the numbers", "verdict", repr(text))
    return {text: status or "ok" for text, status in found.items()}
