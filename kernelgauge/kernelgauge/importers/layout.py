"""Works out what each column of a table is for. Where two readings are possible it asks for a flag."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from kernelgauge.document.units import BYTES, TIME, parse_unit
from kernelgauge.errors import UserError
from kernelgauge.importers.labels import Label, is_quantity, is_rate, split_header, tidy_unit, words
from kernelgauge.importers.numbers import has_spread, is_blank, is_missing, parse_quantity
from kernelgauge.importers.reading import Reading, list_some
from kernelgauge.importers.table import Table, header_key

Role = Literal["benchmark", "provider", "metric", "unit", "gpu", "host", "commit", "date"]
_Kind = Literal["empty", "text", "whole", "setting", "round", "measured"]

# In a table with one result a row. In Triton's layout `op` or `backend` is an axis like any other.
_ROW_ROLES: dict[Role, tuple[str, ...]] = {
    "benchmark": ("benchmark", "benchmark_name", "routine", "kernel", "kernel_name", "name", "op", "operator"),
    "provider": ("provider", "backend", "impl", "implementation"),
    "metric": ("metric", "metric_name"),
    "unit": ("unit", "units", "time_unit"),
}
_RUN_ROLES: dict[Role, tuple[str, ...]] = {
    "gpu": ("gpu", "gpu_name", "device_name"),
    "host": ("host", "hostname"),
    "commit": ("commit", "sha", "commit_sha", "git_sha", "git_commit", "commit_hash"),
    "date": ("timestamp", "date", "datetime"),
}
_TOOLCHAIN = re.compile(r"(?:py)?(torch|triton|cuda|cudnn|rocm|driver|python)version")
_VERDICTS = re.compile(r"status|correct(?:ness)?|passed")
_COUNTS = re.compile(r"iterations|samples|rounds|outliers")
_ASIDES = re.compile(r"(?:remark|note|comment)s?|description|(?:max|mean|abs|rel)+(?:err|error|diff)")
_COMPARISONS = {"speedup", "slowdown", "ratio", "gain", "improvement", "diff", "vs"}
_SETTINGS = re.compile(r"(?:sm|softmax)?scale|(?:top|min|dropout)?p|dropout|eps|sparsity|density|temperature")
_OF_TIME, _OF_RATE = {"latency", "time", "runtime"}, {"gbps", "tbps", "bandwidth", "bw", "throughput"}
_SPREAD = re.compile(r"std|stdev|stddev|var|variance|cv|iqr|mad|sem|min|max|err|error|noise|[pq](?!50)\d\d?")
_CENTRES = {"mean", "median", "avg", "average", "p50"}
_USUAL_PROVIDERS = re.compile(r"(?:py)?torch|triton|cublas|cudnn|cutlass|rocblas|flashinfer|vllm|sglang|liger|apex")


@dataclass(frozen=True)
class Column:
    index: int
    header: str
    name: str  # the header without its unit
    label: Label
    kind: _Kind
    has_unit: bool  # in the header or beside the numbers
    has_few_values: bool  # as an axis has, in a sweep over several

    @property
    def is_fractional(self) -> bool:
        return self.kind in ("round", "measured")


@dataclass(frozen=True)
class Layout:
    roles: dict[Role, int]
    axes: dict[str, int]
    values: list[Column]
    versions: dict[str, int]  # of the toolchain, which is evidence and no part of a series
    verdicts: list[int]  # columns that say whether the row's case worked
    one_result_a_row: bool  # else each column of values is a provider, as in Triton's tables


def find_layout(table: Table, reading: Reading, *, named_by_title: bool) -> Layout:
    hints = reading.hints
    reading.used_hints |= {"axes", "values", "benchmark_column", "provider_column"}
    columns = [_describe(table, index, hints.unit) for index in range(len(table.headers))]
    axes = _named_axes(table, reading, lenient=named_by_title)
    values = [columns[table.require(name, "--values names")] for name in hints.values]
    free = [c for c in columns if c not in values and c.index not in (axes or {}).values()]

    flagged: dict[Role, str | None] = {"benchmark": hints.benchmark_column, "provider": hints.provider_column}
    roles = {role: table.require(name, f"--{role}-column names") for role, name in flagged.items() if name}
    candidates = values or [c for c in free if c.kind != "text" and (c.has_unit or c.is_fractional or _is_figure(c))]
    by_row = bool(roles) or _names_quantities(candidates) or len(values) == 1
    for role, names in ({} if named_by_title else _RUN_ROLES | (_ROW_ROLES if by_row else {})).items():
        index = next((i for i in map(table.find, names) if i is not None and columns[i] in free), None)
        is_text = index is not None and (columns[index].kind == "text" or role in ("commit", "date"))
        if index is not None and is_text and index not in roles.values():
            roles.setdefault(role, index)
    by_row = by_row and bool(roles.keys() & _ROW_ROLES.keys())
    free = [c for c in free if c.index not in roles.values()]

    versions = {match[1]: c.index for c in free if by_row and (match := _TOOLCHAIN.fullmatch(header_key(c.header)))}
    judging = [c.index for c in free if _VERDICTS.fullmatch(header_key(c.header)) and c.kind in ("text", "whole")]
    # Triton writes only inputs and results, and begins with an input.
    inputs = [c for c in free if named_by_title or (c.index == 0 and not by_row)]
    counts = [c for c in free if _COUNTS.fullmatch(header_key(c.header)) and c not in inputs]
    free = [c for c in free if c.index not in versions.values() and c not in counts]
    free = [c for c in free if not _is_spare(c, columns, hints.unit)]
    values = values or _find_values(free, table, reading, axes_known=axes is not None, by_row=by_row)
    if axes is None:
        axes = {c.header: c.index for c in _find_axes([c for c in free if c not in values], values, by_row)}
    # Beside several providers, a verdict does not say whose it is.
    verdicts = judging if by_row or len(values) == 1 or _names_quantities(values) else []
    used = {*axes.values(), *roles.values(), *versions.values(), *verdicts, *(column.index for column in values)}
    for column in columns:
        if column.kind != "empty" and column.index not in used:
            reading.count("Left out {}, which --axes or --values would bring in", "column", column.header)
    return Layout(roles, axes, values, versions, verdicts, by_row)


def _find_axes(rest: list[Column], values: list[Column], by_row: bool) -> list[Column]:
    """The columns that are params. Measurements and trailing verdicts are not, as they change from run to run."""
    last = max(c.index for c in values)
    if not by_row and not any(map(_is_figure, values)) and any(c.index < last for c in rest):
        rest = [c for c in rest if c.index < last]
    first = [c for c in rest if c.index == 0 and not (by_row and c.name and _is_figure(c))]
    return [c for c in rest if c in first or not _looks_measured(c, follows_results=c.index > last)]


def _looks_measured(column: Column, *, follows_results: bool) -> bool:
    if column.kind != "text" and "accuracy" in words(column.header):
        return True
    if column.has_unit and column.name and (_is_figure(column) or is_rate(column.label.unit or "")):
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


def _describe(table: Table, index: int, given_unit: str | None) -> Column:
    header = table.headers[index]
    name, label = split_header(header)
    if given_unit and header.casefold().endswith(suffix := f" ({given_unit.casefold()})") and not label.unit:
        name, label = header[: -len(suffix)], Label(tidy_unit(given_unit))
    elif given_unit and header.casefold() == given_unit.casefold() and not label.unit:
        name, label = "", Label(tidy_unit(given_unit))
    cells = [cell for cell in table.column(index) if cell]
    parsed = [parse_quantity(cell, table.decimal) for cell in cells]
    numbers = [number for number, _ in parsed if number is not None]
    kind: _Kind
    if all(is_missing(cell) or cell.casefold() in ("inf", "oom") for cell in cells):
        kind = "empty"
    elif len(numbers) * 2 < sum(not is_blank(cell) for cell in cells) or not numbers:
        kind = "text"
    elif any(map(has_spread, cells)):
        kind = "measured"
    elif all(number.is_integer() for number in numbers):
        kind = "whole"
    elif _SETTINGS.fullmatch(header_key(header)):
        kind = "setting"
    else:
        kind = "round" if all(float(f"{number:.3g}") == number for number in numbers) else "measured"
    # Sizes such as 4KB are what a sweep's axis looks like.
    cell_units = {unit for _, unit in parsed if unit and (kind != "whole" or parse_unit(unit).dimension is not BYTES)}
    has_unit = bool(label.unit or cell_units)
    return Column(index, header, name, label, kind, has_unit, len(set(numbers)) <= max(len(numbers) / 2, 1))


def _is_figure(column: Column) -> bool:
    """Whether the header names a quantity: `median_time`, `TFLOPS`."""
    return column.kind != "text" and is_quantity(column.name) and (column.has_unit or not _is_vague(column))


def _is_vague(column: Column) -> bool:
    return set(words(column.name)) <= {"cpu", "cuda", "gpu", "kernel", "run", "total"}


def _names_quantities(columns: list[Column]) -> bool:
    """Whether any header names a quantity and not a provider. Beside `Triton (ms)`, `CUDA (ms)` is a provider."""
    has_providers = any(c.has_unit and not _is_figure(c) for c in columns)
    return any(_is_figure(c) and not (has_providers and c.name and _is_vague(c)) for c in columns)


def _is_spare(column: Column, columns: list[Column], given_unit: str | None) -> bool:
    """Neither an input nor a result, unless a flag says so. --unit must not make a time of a speedup or a bandwidth."""
    key = header_key(column.header)
    if _ASIDES.fullmatch(key) or _VERDICTS.fullmatch(key) or _is_spread(column, columns):
        return True
    named = set(words(column.header))
    # In a table of nothing but speedups, they are the results.
    plain = [c for c in columns[1 : column.index] if not named & _COMPARISONS & set(words(c.header))]
    is_compared = bool(named & _COMPARISONS) and any(c.is_fractional for c in plain)
    if is_compared and ("speedup" in named or not (column.has_unit or column.has_few_values)):
        return True
    own, other = (_OF_TIME, _OF_RATE) if parse_unit(given_unit or "").dimension is TIME else (_OF_RATE, _OF_TIME)
    has_rival = any(own.intersection(words(c.header)) and c.is_fractional for c in columns if c is not column)
    return bool(given_unit and named & other and has_rival and not column.has_unit)


def _is_spread(column: Column, columns: list[Column]) -> bool:
    """`std_time` or `Triton-min`, but not the axis `max_len`."""
    rest = [word for word in words(column.name) if not _SPREAD.fullmatch(word)]
    if len(rest) == len(words(column.name)) or column.kind == "text":
        return False
    centres = [c for c in columns if c.is_fractional and _CENTRES.intersection(words(c.name))]
    of_another = any(rest in (words(other.name), words(other.header)) and other.is_fractional for other in columns)
    of_another |= any(rest == [word for word in words(c.name) if word not in _CENTRES] for c in centres)
    figures = [c for c in columns if _is_figure(c) or c in centres]
    beside_centre = any(not any(map(_SPREAD.fullmatch, words(other.name))) for other in figures)
    is_measured = column.is_fractional or column.has_unit
    return bool(rest and of_another) or (is_quantity(" ".join(rest)) and beside_centre and is_measured)


def _find_values(free: list[Column], table: Table, reading: Reading, *, axes_known: bool, by_row: bool) -> list[Column]:
    numeric = [c for c in free if c.kind != "text" or (c.has_unit and all(map(is_blank, table.column(c.index))))]
    if not axes_known:
        numeric = [c for c in numeric if not _is_size_axis(c, numeric)]
    labelled = [c for c in numeric if c.has_unit or _is_figure(c) or c.header.endswith("()")]
    if axes_known and not by_row and (reading.hints.unit or not labelled):
        values = numeric
    elif labelled:
        others = [c for c in numeric if c.kind == "measured" and c.index and reading.hints.unit and not by_row]
        values = [c for c in numeric if c in labelled or c in others]
    elif by_row:
        values = [c for c in numeric if c.is_fractional]
        if len(values) != 1:
            raise UserError(f"no header says which of {_headers(numeric or free)} holds the results; pass --values.")
    else:
        values = _split_by_position(free, table)
    if not values:
        raise UserError(f"no column is left for the results among {_headers(free)}; see --axes and --values.")
    return values


def _is_size_axis(column: Column, numeric: list[Column]) -> bool:
    """`size (MB)` or `num_bytes` before columns in another unit, or an axis that is spelled like a unit: `NS`."""
    dimension = parse_unit(column.label.unit or "").dimension
    if not column.label.unit or not any(c.index > column.index and c.label.unit != column.label.unit for c in numeric):
        return False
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
    if first is None and len(columns) == 2 and not columns[0].is_fractional:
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
        any(c.kind == "whole" and _is_usual_provider(c) for c in axes),
        could_be_axis
        and not _is_usual_provider(values[0])
        and (len(cases) < len(table.rows) or any(c.kind == "measured" for c in values)),
    )
    return [] if any(doubts) else values


def _is_usual_provider(column: Column) -> bool:
    return any(map(_USUAL_PROVIDERS.fullmatch, words(column.header)))


def _headers(columns: list[Column]) -> str:
    return list_some([column.header for column in columns], most=12) or "the columns"
