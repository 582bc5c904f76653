"""A table of text, tidied the same way whether it came from a CSV file or from a log."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from kernelgauge.errors import UserError
from kernelgauge.importers.labels import read_label, words
from kernelgauge.importers.numbers import DecimalMark, find_decimal_mark, is_number, parse_number
from kernelgauge.importers.reading import Reading, list_some

_SUMMARY = re.compile(r"(grand )?totals?|sum|average|avg|mean|geo(metric)? ?mean", re.IGNORECASE)
_LIST = re.compile(r"\d+(?:,\d+)+")
_NUMBERED = re.compile(r"(?<=\D)\.\d+$")
_INDEX = re.compile(r"|unnamed: ?\d+(\.\d+)?|index|level_0|#", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """Every row has one cell for each header."""

    headers: list[str]
    rows: list[Row]
    decimal: DecimalMark
    title: str | None = None

    @cached_property
    def list_columns(self) -> set[int]:
        """Beside `2048,2048`, `512,512` is two numbers too."""
        return {
            index
            for row in self.rows
            for index, cell in enumerate(row.cells)
            if _LIST.fullmatch(cell) and parse_number(cell, self.decimal) is None
        }

    def column(self, index: int) -> list[str]:
        return [row.cells[index] for row in self.rows]

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that the table has, in any letter case and spacing."""
        keys = [header_key(header) for header in self.headers]
        for name in names:
            if name in self.headers:  # n and N may be two axes
                return self.headers.index(name)
            if header_key(name) in keys:
                return keys.index(header_key(name))
        return None

    def require(self, name: str, asker: str) -> int:
        index = self.find(name)
        if index is None:
            raise UserError(f"{asker} {name!r}, but the columns are {list_some(self.headers, most=20)}.")
        return index


def header_key(header: str) -> str:
    return "".join(words(header)) or header


def make_table(
    header: Row,
    rows: Sequence[Row],
    reading: Reading,
    *,
    usual_mark: DecimalMark | None = None,
    title: str | None = None,
) -> Table:
    """Without an index, empty columns, a repeated header or a total; a row of units joins the header."""
    width = max(len(row.cells) for row in (header, *rows))
    headers, *padded = (row.cells + [""] * (width - len(row.cells)) for row in (header, *rows))
    rows = [Row(row.line, cells) for row, cells in zip(rows, padded, strict=True) if cells != headers]
    if rows and is_units_row(rows[0].cells):
        units = [cell.strip("()[]-") for cell in rows.pop(0).cells]
        headers = [f"{name} ({unit})" if unit else name for name, unit in zip(headers, units, strict=True)]
    while len(rows) > 1 and _is_summary(rows[-1], rows[:-1]):
        reading.count("Left out {} summing up the others", "row", f"line {rows.pop().line}")

    kept = _columns_to_keep(headers, rows, len(header.cells))
    names = {index: " ".join(headers[index].split()) or f"column {index + 1}" for index in kept}
    names = _without_twins(_without_copies(names, rows), header.line, reading)
    rows = [Row(row.line, [row.cells[index] for index in names]) for row in rows]
    return Table(list(names.values()), rows, _decimal_mark(rows, reading, usual_mark), title)


def _without_copies(names: dict[int, str], rows: Sequence[Row]) -> dict[int, str]:
    """FlashInfer writes `top_k` once for each family of routines that has it, and pandas makes `top_k.1` of that."""
    first: dict[tuple[str, ...], int] = {}
    for index, name in names.items():
        first.setdefault((_NUMBERED.sub("", name), *(row.cells[index] for row in rows)), index)
    kept = {names[index] for index in first.values()}
    return {
        index: name for index, name in names.items() if index in first.values() or _NUMBERED.sub("", name) not in kept
    }


def _without_twins(names: dict[int, str], line: int, reading: Reading) -> dict[int, str]:
    """Columns of one name, like NVBench's two `Noise`, do no harm once --values names others."""
    counts, hints = Counter(names.values()), reading.hints
    wanted = set(map(header_key, (*hints.values, *(hints.axes or ()))))
    for name in (name for name, count in counts.items() if count > 1):
        if not hints.values or header_key(name) in wanted:
            other_way = "" if hints.values else ", or name the columns of results with --values"
            raise UserError(f"line {line} has two columns named {name!r}; rename one{other_way}.")
        reading.note(f"Left out the {counts[name]} columns named {name!r}.")
    return {index: name for index, name in names.items() if counts[name] == 1}


def is_units_row(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell.strip("()[]-")]
    return not any(map(is_number, filled)) and all(" " not in cell and read_label(cell).unit for cell in filled)


def _is_summary(row: Row, others: Sequence[Row]) -> bool:
    """`mean` may be a kernel too, so the row must also lack something that all the others have."""
    index = next(index for index, cell in enumerate(row.cells) if cell)
    if not _SUMMARY.fullmatch(row.cells[index].rstrip(":")):
        return False
    above = [other.cells for other in others if not _SUMMARY.fullmatch(other.cells[index])]
    has_gap = any(not cell and all(cells[at] for cells in above) for at, cell in enumerate(row.cells))
    return has_gap or "total" in row.cells[index].lower() or all(is_number(cells[index]) for cells in above)


def _columns_to_keep(headers: list[str], rows: Sequence[Row], named: int) -> list[int]:
    kept: list[int] = []
    for index, name in enumerate(headers):
        filled = [row for row in rows if row.cells[index]]
        if not name and not filled:
            continue
        if not kept and _INDEX.fullmatch(name) and all(re.fullmatch(r"\d+([.,]0*)?", r.cells[index]) for r in filled):
            continue
        if not name and (kept or index >= named):
            raise UserError(f"line {filled[0].line} has {filled[0].cells[index]!r} in a column without a header.")
        kept.append(index)
    return kept


def _decimal_mark(rows: Sequence[Row], reading: Reading, usual: DecimalMark | None) -> DecimalMark:
    if reading.hints.decimal:
        reading.used_hints.add("decimal")
        return reading.hints.decimal
    mark, doubtful = find_decimal_mark(cell for row in rows for cell in row.cells)
    if doubtful and not usual:
        raise UserError(
            f"the comma in {doubtful!r} may mark decimals or thousands; pass --decimal comma or --decimal point."
        )
    dotted = (cell for row in rows for cell in row.cells if "." in cell and is_number(cell))
    if usual == "comma" and not (mark or doubtful) and (cell := next(dotted, None)):
        reading.note(f"Took the point in {cell!r} to mark decimals; if it marks thousands, pass --decimal comma.")
    return mark or (usual if doubtful and usual else "point")
