"""Works out what each column of a table is for. Where two readings are possible it asks for a flag."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from typing import Literal

from kernelgauge.document import limits
from kernelgauge.document.units import BYTES, TIME, parse_unit
from kernelgauge.errors import UserError
from kernelgauge.importers.doubts import doubtful_inputs, doubtful_results
from kernelgauge.importers.labels import is_rate, words
from kernelgauge.importers.numbers import is_blank
from kernelgauge.importers.reading import Reading, list_some
from kernelgauge.importers.roles import Column, describe, looks_generated, names_input, spare_columns
from kernelgauge.importers.table import Table
from kernelgauge.importers.verdicts import is_verdict, subject

Role = Literal["benchmark", "provider", "metric", "unit", "gpu", "host", "commit", "date"]

# In a table with one result a row. In Triton's layout `op` or `backend` is an axis like any other.
_ROW_ROLES: dict[Role, tuple[str, ...]] = {
    "benchmark": ("benchmark", "benchmark_name", "routine", "kernel", "kernel_name", "name", "op", "operator"),
    "provider": ("provider", "backend", "impl", "implementation"),
    "metric": ("metric", "metric_name"),
    "unit": ("unit", "units", "time_unit"),
}
RUN_ROLES: dict[Role, tuple[str, ...]] = {
    "gpu": ("gpu", "gpu_name", "device_name"),
    "host": ("host", "hostname"),
    "commit": ("commit", "sha", "commit_sha", "git_sha", "git_commit", "commit_hash"),
    "date": ("timestamp", "date", "datetime"),
}
_TOOLCHAIN = re.compile(r"(?:py)?(torch|triton|cuda|cudnn|rocm|driver|python)version")
_COUNTS = re.compile(r"iterations|samples|rounds|outliers")


@dataclass(frozen=True)
class Layout:
    roles: dict[Role, int]
    axes: dict[str, int]
    values: list[Column]
    versions: dict[str, int]  # of the toolchain, which is evidence and no part of a series
    verdicts: list[int]  # columns that say whether the row's case worked
    own_verdicts: dict[int, list[int]]  # the same of one provider, by its column of values
    is_one_case: bool  # else a row's verdict does not say whose it is
    one_result_a_row: bool  # else each column of values is a provider, as in Triton's tables


def find_layout(table: Table, reading: Reading, *, named_by_title: bool) -> Layout:
    hints = reading.hints
    reading.used_hints |= {"axes", "values", "benchmark_column", "provider_column"}
    columns = [describe(table, index, hints.unit) for index in range(len(table.headers))]
    axes = _named_axes(table, reading, lenient=named_by_title)
    values = [columns[table.require(name, "--values names")] for name in hints.values]
    taken = {*(c.index for c in values), *(axes or {}).values()}
    free = [c for c in columns if c.index not in taken]

    flagged: dict[Role, str | None] = {"benchmark": hints.benchmark_column, "provider": hints.provider_column}
    roles = {role: table.require(name, f"--{role}-column names") for role, name in flagged.items() if name}
    candidates = values or [c for c in free if c.kind != "text" and (c.has_unit or c.is_fractional or c.is_figure)]
    by_row = bool(roles) or _names_quantities(candidates) or len(values) == 1
    for role, names in ({} if named_by_title else RUN_ROLES | (_ROW_ROLES if by_row else {})).items():
        index = next((i for i in map(table.find, names) if i is not None and columns[i] in free), None)
        is_text = index is not None and (columns[index].kind == "text" or role in ("commit", "date"))
        if index is not None and is_text and index not in roles.values():
            roles.setdefault(role, index)
    by_row = by_row and bool(roles.keys() & _ROW_ROLES.keys())
    free = [c for c in free if c.index not in roles.values()]

    versions = {match[1]: c.index for c in free if by_row and (match := _TOOLCHAIN.fullmatch(c.key))}
    judging = [c for c in free if is_verdict(c, by_row=by_row)]
    # Triton writes only inputs and results, and begins with an input.
    counts = [c for c in free if _COUNTS.fullmatch(c.key) and not (named_by_title or (c.index == 0 and not by_row))]
    spare = {*judging, *counts, *(columns[index] for index in versions.values()), *spare_columns(columns, hints.unit)}
    free = [c for c in free if c not in spare]
    values = values or _find_values(free, table, reading, axes_known=axes is not None, by_row=by_row)
    results = set(values)
    inputs = _find_axes([c for c in free if c not in results], values, by_row) if axes is None else []
    if len(inputs) > limits.PARAMS:
        raise UserError(f"{len(inputs):,} columns look like inputs, and {limits.PARAMS} is the limit; pass --axes.")
    if not named_by_title:
        if runs := [c for c in values if not hints.values and c.name and looks_generated(c.name)]:
            raise UserError(
                f"these columns are named like runs, so no later file would go on with their series: {_headers(runs)}. "
                "Give each result a row, with a column `commit`, or name them with --values if they are providers."
            )
        unclear = doubtful_inputs(inputs, min(c.index for c in values), table, list(roles.values()))
        unlike = doubtful_results(values, table, hints.unit) if hints.unit and not hints.values else []
        if unlike == values:
            raise UserError(
                f"no result seems to be in {hints.unit}: {_headers(unlike)}. Pass their own --unit, or name them with "
                "--values if they are."
            )
        _refuse_doubts(inputs, unclear, values, unlike)
    axes = {c.header: c.index for c in inputs} if axes is None else axes
    verdicts, own_verdicts = _assign_verdicts(judging, values, columns)
    used = {*axes.values(), *roles.values(), *versions.values(), *(column.index for column in values), *verdicts}
    used.update(*own_verdicts.values())
    for column in columns:
        if column.kind != "empty" and column.index not in used:
            reading.count("Left out {}, which --axes or --values would bring in", "column", column.header)
    is_one_case = by_row or len(values) == 1 or _names_quantities(values)
    return Layout(roles, axes, values, versions, verdicts, own_verdicts, is_one_case, by_row)


def _refuse_doubts(inputs: list[Column], unclear: list[Column], values: list[Column], unlike: list[Column]) -> None:
    if unclear or unlike:
        flags = [_flag("--axes", inputs, unclear)] if inputs else []
        flags += [_flag("--values", values, unlike)] if unlike else []
        raise UserError(
            f"nothing tells whether these are inputs, results or neither: {_headers([*unclear, *unlike])}. Pass "
            f"{' '.join(flags)} to leave them out, and add any that is an input to --axes, or a result to --values."
        )


def _flag(flag: str, columns: list[Column], without: list[Column]) -> str:
    left_out = set(without)
    names = [f'"{c.header}"' if "," in c.header else c.header for c in columns if c not in left_out]
    return f"{flag} {shlex.quote(','.join(names))}"


def _assign_verdicts(
    judging: list[Column], values: list[Column], columns: list[Column]
) -> tuple[list[int], dict[int, list[int]]]:
    """The verdicts on the whole row, such as `output_correct`, and those on one provider."""
    by_subject: dict[tuple[str, ...], list[int]] = {}
    for column in judging:
        by_subject.setdefault(subject(column.header), []).append(column.index)
    own = {c.index: by_subject[name] for c in values if (name := subject(c.name)) and name in by_subject}
    providers = {subject(c.name) for c in {*columns} - {*judging} if c.is_fractional} | {
        subject(c.name) for c in values
    }
    return [c.index for c in judging if subject(c.header) not in providers - {()}], own


def _find_axes(rest: list[Column], values: list[Column], by_row: bool) -> list[Column]:
    """The columns that are params. Measurements and trailing verdicts are not, as they change from run to run."""
    last = max(c.index for c in values)
    if not by_row and not any(c.is_figure for c in values) and any(c.index < last for c in rest):
        rest = [c for c in rest if c.index < last]
    first = [c for c in rest if c.index == 0 and not (by_row and c.name and c.is_figure)]
    return [c for c in rest if c in first or not _looks_measured(c, follows_results=c.index > last)]


def _looks_measured(column: Column, *, follows_results: bool) -> bool:
    if column.kind != "text" and "accuracy" in words(column.header):
        return True
    if column.has_unit and column.name and (column.is_figure or is_rate(column.label.unit or "")):
        return True
    return column.kind == "measured" or (column.kind == "round" and follows_results and not column.has_few_values)


def _named_axes(table: Table, reading: Reading, *, lenient: bool) -> dict[str, int] | None:
    """One flag serves all the tables of a log, so each takes the names that it has."""
    names = reading.hints.axes
    if names is None:
        return None
    if lenient and names:
        return {name: index for name in names if (index := table.find(name)) is not None} or None
    return {name: table.require(name, "--axes names") for name in names}


def _names_quantities(columns: list[Column]) -> bool:
    """Whether any header names a quantity and not a provider. Beside `Triton (ms)`, `CUDA (ms)` is a provider."""
    has_providers = any(c.has_unit and not c.is_figure for c in columns)
    return any(c.is_figure and not (has_providers and c.name and c.is_vague) for c in columns)


def _find_values(free: list[Column], table: Table, reading: Reading, *, axes_known: bool, by_row: bool) -> list[Column]:
    numeric = [c for c in free if c.kind != "text" or (c.has_unit and all(map(is_blank, table.column(c.index))))]
    if not axes_known:
        last_unit = numeric[-1].label.unit if numeric else None
        last_change = max((c.index for c in numeric if c.label.unit != last_unit), default=-1)
        numeric = [c for c in numeric if c.index > last_change or not _is_size_axis(c)]
    labelled = [c for c in numeric if c.has_unit or c.is_figure or c.header.endswith("()")]
    if axes_known and not by_row and (reading.hints.unit or not labelled):
        values = numeric
    elif labelled:
        others = [c for c in numeric if c.kind == "measured" and c.index and reading.hints.unit and not by_row]
        values = sorted({*labelled, *others}, key=lambda column: column.index)
    elif by_row:
        values = [c for c in numeric if c.is_fractional]
        if len(values) != 1:
            raise UserError(f"no header says which of {_headers(numeric or free)} holds the results; pass --values.")
    else:
        values = _split_by_position(free, table)
    if not values:
        raise UserError(f"no column is left for the results among {_headers(free)}; see --axes and --values.")
    return values


def _is_size_axis(column: Column) -> bool:
    """`size (MB)` or `num_bytes` before columns in another unit, or an axis that is spelled like a unit: `NS`."""
    dimension = parse_unit(column.label.unit or "").dimension
    if dimension is TIME:
        return column.kind == "whole" and len(column.header) == 2
    is_memory = bool({"mem", "memory", "peak"} & set(words(column.name)))
    return dimension is BYTES and not is_memory and (column.kind in ("whole", "round") or column.index == 0)


def _split_by_position(free: list[Column], table: Table) -> list[Column]:
    """Triton writes the axes and then the providers, with nothing between: only the numbers tell where."""
    values = _trailing_values(free[::-1] if free and free[0].kind == "measured" else free, table)
    if not values:
        raise UserError(
            f"nothing tells which of {_headers(free)} are inputs and which are results"
            f"{f' in {table.title!r}' if table.title else ''}; name the inputs with --axes."
        )
    return values


def _trailing_values(columns: list[Column], table: Table) -> list[Column]:
    """The columns of results: from the first that has fractions on, unless that reading is in doubt."""
    first = next((at for at, c in enumerate(columns) if c.is_fractional and at), None)
    if first is None and len(columns) == 2 and not columns[0].is_fractional and not names_input(columns[1].header):
        first = 1
    if first is None:
        return []
    while first > 1 and columns[first - 1].kind == "empty":
        first -= 1
    axes, values = columns[:first], columns[first:]
    cases = {tuple(row.cells[c.index] for c in axes) for row in table.rows}
    could_be_axis = len(values) > 1 and values[0].kind == "round" and values[0].has_few_values
    doubts = (
        axes[0].kind == "measured",
        any(c.kind == "text" for c in values),
        any(c.kind == "whole" for c in values) and axes[0].is_fractional,
        any(c.kind == "whole" and c.is_usual_provider for c in axes),
        could_be_axis
        and not values[0].is_usual_provider
        and (len(cases) < len(table.rows) or any(c.kind == "measured" for c in values)),
    )
    return [] if any(doubts) else values


def _headers(columns: list[Column]) -> str:
    return list_some([column.header for column in columns], most=12) or "the columns"
