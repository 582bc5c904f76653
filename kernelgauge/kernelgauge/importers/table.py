"""A table of text, from a CSV file or from a log: its separator and header are found, and its rows are tidied.

`csv.Sniffer` picks the wrong separator for some tools' files, such as tritonbench's, so the choice is made here.
"""

from __future__ import annotations

import csv
import io
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from kernelgauge.document import limits
from kernelgauge.document.sizes import FileTooLargeError
from kernelgauge.errors import UserError
from kernelgauge.importers.labels import is_quantity, read_label, split_header, words
from kernelgauge.importers.numbers import (
    DecimalMark,
    find_decimal_mark,
    is_missing,
    is_number,
    parse_number,
    parse_status,
)
from kernelgauge.importers.reading import Reading, list_some
from kernelgauge.importers.summary_rows import find_summaries

_LIST = re.compile(r"\d+(?:[, ]\d+)+")
_OF_SHAPES = {"shape", "shapes", "dims", "grid", "tile", "strides", "mnk"}
_NUMBERED = re.compile(r"(?<=\D)\.\d+$")
_INDEX = re.compile(r"|unnamed: ?\d+(\.\d+)?|index|level_0|#", re.IGNORECASE)

SEPARATORS = "\t;|,"  # the comma last, because it is also in numbers
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 2**22
_EXCEL_HINT = re.compile(r'\A\s*"?sep=.\"?$', re.MULTILINE | re.IGNORECASE)
_RULE = re.compile(r":?-{2,}:?")
_EMPHASIS = re.compile(r"^(\*\*|`)(.+)\1$")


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
    is_printed: bool = False  # by a program, which groups no thousands

    @cached_property
    def _positions(self) -> tuple[dict[str, int], dict[str, int]]:
        last_first = list(enumerate(self.headers))[::-1]
        return {name: index for index, name in last_first}, {header_key(name): index for index, name in last_first}

    def has_shapes(self, index: int) -> bool:
        return _are_shapes(self.headers[index], self.column(index))

    def holds_lists(self, index: int, reading: Reading) -> bool:
        """Whether `128,256` in a column is two numbers. Other cells tell: `2048,2048` and `1024`, or else `4,096`."""
        cells = set(self.column(index))
        grouped = {cell: parse_number(cell, self.decimal) for cell in cells if _LIST.fullmatch(cell)}
        if self.is_printed or None in grouped.values() or self.has_shapes(index):
            return True
        if self.decimal == "comma" and not reading.hints.decimal and (cell := self._lone_comma(index, grouped)):
            raise UserError(
                f"{cell!r} in the column {self.headers[index]!r} may be a list or one number; pass --decimal comma if "
                "it is a number, or --decimal point if it is a list."
            )
        numbers = {cell: int(n) for cell, n in grouped.items() if n and (self.decimal == "point" or "," not in cell)}
        # 32,768 is a power of two, but also two usual sizes.
        powers = [cell for cell, n in numbers.items() if n.bit_count() == 1]
        is_power = len(powers) == len(numbers) or any(numbers[cell] // 1000 % 8 for cell in powers)
        if is_power or any(re.search("[, ]0", cell) for cell in numbers):
            return False
        if any(cell.isdecimal() and len(cell) > 4 for cell in cells):
            return True
        if reading.hints.decimal:
            return False
        if any(cell.isdecimal() and len(cell) == 4 for cell in cells):
            return True
        raise UserError(
            f"{min(numbers)!r} in the column {self.headers[index]!r} may be a list or one number; pass --decimal "
            f"{self.decimal} if it is a number, or put lists in brackets."
        )

    def _lone_comma(self, index: int, lists: Iterable[str]) -> str | None:
        """A cell such as `1,2`, if no number in another column shows that the file has decimal commas."""
        found = [cell for cell in lists if "," in cell]
        others = (cell for row in self.rows for at, cell in enumerate(row.cells) if at != index)
        if not found or any(re.search("^0,|,0", cell) for cell in found):
            return None
        return None if any("," in cell and is_number(cell) for cell in others) else min(found)

    def column(self, index: int) -> list[str]:
        return [row.cells[index] for row in self.rows]

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that the table has, in any letter case and spacing."""
        exact, loose = self._positions
        for name in names:
            if (index := exact.get(name, loose.get(header_key(name)))) is not None:  # n and N may be two axes
                return index
        return None

    def require(self, name: str, asker: str) -> int:
        index = self.find(name)
        if index is None:
            raise UserError(f"{asker} {name!r}, but the columns are {list_some(self.headers, most=20)}.")
        return index


def _are_shapes(header: str, cells: Iterable[str]) -> bool:
    """Whether a column is named like a shape and holds lists. In `4,096` the zero shows that it does not."""
    if _OF_SHAPES.isdisjoint(words(header)[-1:]):
        return False
    lists = list(filter(_LIST.fullmatch, cells))
    return bool(lists) and not any(re.search(r"[, ]0\d", cell) for cell in lists)


def header_key(header: str) -> str:
    return "".join(words(header)) or header


def is_index(header: str) -> bool:
    return _INDEX.fullmatch(header) is not None


def check_table_size(rows: int, cells: int) -> None:
    if rows > limits.TABLE_ROWS:
        raise FileTooLargeError(limits.TABLE_ROWS, "rows in a table")
    if cells > limits.TABLE_CELLS:
        raise FileTooLargeError(limits.TABLE_CELLS, "cells in a table")


def take_rows(rows: Iterator[Row], width: int) -> list[Row]:
    """All the rows, but no more are read than show a table to be past the limits."""
    taken = list(islice(rows, min(limits.TABLE_ROWS, limits.TABLE_CELLS // width) + 1))
    check_table_size(len(taken), len(taken) * width)
    return taken


def make_table(
    header: Row,
    rows: Sequence[Row],
    reading: Reading,
    *,
    usual_mark: DecimalMark | None = None,
    title: str | None = None,
) -> Table:
    """Build a table, dropping an index, empty columns, repeated headers and totals. A row of units joins the header."""
    width = max(len(row.cells) for row in (header, *rows))
    check_table_size(len(rows), len(rows) * width)
    headers, *padded = (row.cells + [""] * (width - len(row.cells)) for row in (header, *rows))
    rows = [Row(row.line, cells) for row, cells in zip(rows, padded, strict=True) if cells != headers]
    if rows and is_units_row(rows[0].cells):
        units = [cell.strip("()[]-") for cell in rows.pop(0).cells]
        headers = [f"{name} ({unit})" if unit else name for name, unit in zip(headers, units, strict=True)]
    rows = without_summaries(rows, reading)

    kept = _columns_to_keep(headers, rows, len(header.cells))
    names = {index: " ".join(headers[index].split()) or f"column {index + 1}" for index in kept}
    names = _without_twins(_without_copies(names, rows), header.line, reading)
    rows = [Row(row.line, [row.cells[index] for index in names]) for row in rows]
    voting = [at for at, name in enumerate(names.values()) if not _are_shapes(name, (row.cells[at] for row in rows))]
    mark = decimal_mark([row.cells[at] for row in rows for at in voting], reading, usual_mark)
    return Table(list(names.values()), rows, mark, title, is_printed=usual_mark == "point")


def without_summaries(rows: Sequence[Row], reading: Reading) -> list[Row]:
    summaries = find_summaries([row.cells for row in rows])
    for at in sorted(summaries):
        reading.count("Left out {} summing up the others", "row", f"line {rows[at].line}")
    return [row for at, row in enumerate(rows) if at not in summaries]


def _without_copies(names: dict[int, str], rows: Sequence[Row]) -> dict[int, str]:
    """FlashInfer writes `top_k` once for each family of routines that has it, and pandas makes `top_k.1` of that."""
    first: dict[tuple[str, ...], int] = {}
    for index, name in names.items():
        first.setdefault((_NUMBERED.sub("", name), *(row.cells[index] for row in rows)), index)
    originals = set(first.values())
    kept = {names[index] for index in originals}
    return {index: name for index, name in names.items() if index in originals or _NUMBERED.sub("", name) not in kept}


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


def _columns_to_keep(headers: list[str], rows: Sequence[Row], named: int) -> list[int]:
    kept: list[int] = []
    for index, name in enumerate(headers):
        filled = [row for row in rows if row.cells[index]]
        if not name and not filled:
            continue
        if not kept and is_index(name) and all(re.fullmatch(r"\d+([.,]0*)?", r.cells[index]) for r in filled):
            continue
        if not name and (kept or index >= named):
            raise UserError(f"line {filled[0].line} has {filled[0].cells[index]!r} in a column without a header.")
        kept.append(index)
    return kept


def decimal_mark(cells: Sequence[str], reading: Reading, usual: DecimalMark | None) -> DecimalMark:
    if reading.hints.decimal:
        reading.used_hints.add("decimal")
        return reading.hints.decimal
    mark, doubtful = find_decimal_mark(cells)
    if doubtful and not usual:
        raise UserError(
            f"the comma in {doubtful!r} may mark decimals or thousands; pass --decimal comma or --decimal point."
        )
    dotted = (cell for cell in cells if "." in cell and is_number(cell))
    if usual == "comma" and not (mark or doubtful) and (cell := next(dotted, None)):
        reading.note(f"Took the point in {cell!r} to mark decimals; if it marks thousands, pass --decimal comma.")
    return mark or (usual if doubtful and usual else "point")


def read_delimited(text: str, reading: Reading) -> Table | None:
    """Read a CSV or Markdown table, or return None if the text is neither."""
    text = _EXCEL_HINT.sub("", text)
    sample = text[:_SAMPLE_CHARACTERS]
    regularity = {separator: _regularity(sample, separator) for separator in SEPARATORS}
    separator = max(regularity, key=regularity.__getitem__)
    if not regularity[separator]:
        return None
    check_table_size(0, text.count(separator))
    try:
        rows = list(islice(split_rows(text, separator), limits.TABLE_ROWS + _SAMPLE_ROWS))
    except csv.Error as error:
        raise UserError(f"it is not valid CSV: {error}; is a quotation mark left open?") from None
    check_table_size(len(rows) - _SAMPLE_ROWS + 1, 0)  # exactly once the header is known
    comments = [row for row in rows if _is_comment(row)]
    rows = [row for row in rows if not _is_comment(row)]
    start = _find_header(rows)
    if start is None:
        return None
    header, body = rows[start], rows[start + 1 :]
    check_table_size(len(body), 0)
    _check_header(header, body)
    comments += [row for row in body if len(row.cells) == 1 and not is_number(row.cells[0])]
    body = [row for row in body if len(row.cells) > 1 or is_number(row.cells[0])]
    for row in sorted(comments + rows[:start]):
        reading.count("Passed over {} of title or comment", "line", f"line {row.line}")
    reach = _reach(header)
    for row in body:
        if _reach(row) > len(header.cells) and len(row.cells) > len(header.cells):
            raise UserError(f"line {row.line} has {len(row.cells)} cells, but the header has {len(header.cells)}.")
        if len(row.cells) < reach:
            reading.count("Read {} with too few cells as lacking the last ones", "row", f"line {row.line}")
        if _is_another_header(row, header, body[0]):
            raise UserError(f"line {row.line} begins another table; put each in a file of its own.")
    # Spreadsheets choose semicolons where the comma is taken.
    return make_table(header, body, reading, usual_mark="comma" if separator == ";" else None)


def _check_header(header: Row, body: list[Row]) -> None:
    if all(is_number(cell) for cell in header.cells if cell):
        raise UserError(f"line {header.line} has only numbers, but a table needs a header that names its columns.")
    if body and _is_like_a_row(header, body[0]):
        raise UserError(
            f"line {header.line} holds figures, but a table needs a header that names its columns; if a script "
            "prints such lines, run it with `kernelgauge capture`."
        )


def split_rows(text: str, separator: str) -> Iterator[Row]:
    """The text's rows, without blank ones and the rule of a Markdown table."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    for raw in reader:
        cells = [_EMPHASIS.sub(r"\2", cell.strip()) if separator == "|" else cell.strip() for cell in raw]
        if any(cell and not _RULE.fullmatch(cell) for cell in cells):
            yield Row(line, cells)
        line = reader.line_num + 1


def _regularity(text: str, separator: str) -> int:
    """How many of the first rows have the commonest number of cells. Zero unless that is most of them."""
    try:
        rows = [row for row in islice(split_rows(text, separator), _SAMPLE_ROWS) if not _is_comment(row)]
    except csv.Error:
        return 0
    first = next((index for index, row in enumerate(rows) if len(row.cells) > 1), None)
    if first is None:
        return 0
    count = Counter(len(row.cells) for row in rows if len(row.cells) > 1).most_common(1)[0][1]
    return count if count >= (len(rows) - first) / 3 else 0


def _is_comment(row: Row) -> bool:
    """Whether the row is a comment. A header such as `# tokens,Triton` is not, nor is a row that begins with `#N/A`."""
    return row.cells[0].startswith(("#", "//")) and not any(row.cells[1:])


def _reach(row: Row) -> int:
    return max(index for index, cell in enumerate(row.cells, 1) if cell)


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _find_header(rows: list[Row]) -> int | None:
    """The first row that is as wide as the data, unless a fuller row of words follows: then that was a title."""
    tabular = [row for row in rows if _filled(row) > 1]
    if not tabular:
        return None
    usual = statistics.median_high(_filled(row) for row in tabular)
    wide = next(row for row in tabular if _filled(row) >= usual - (not row.cells[0]))  # an index has no header
    # Rows with a cell too many must not hide the header.
    start = rows.index(wide)
    if not _is_wordy(wide) and start and _is_wordy(rows[start - 1]):
        start -= 1
    last = min(len(rows), start + _SAMPLE_ROWS) - 1
    while start < last and _is_better_header(rows[start + 1], rows[start]):
        if _is_case_without_number(rows[start + 1], rows[start + 2 : start + 2 + _SAMPLE_ROWS]):
            break
        start += 1
    return start


def _is_wordy(row: Row) -> bool:
    return _filled(row) > 1 and not any(map(is_number, row.cells))


def _is_like_a_row(header: Row, first: Row) -> bool:
    """Whether the header is one of many lines that a loop printed, such as `m=128 | 16.1 us`."""
    shapes = [[re.sub(r"[\d.]+", "0", "".join(cell.split())) for cell in row.cells] for row in (header, first)]
    alike = [shape for shape, below in zip(*shapes, strict=False) if shape == below and shape != "0" and "0" in shape]
    has_figure = any(is_number(cell) and cell[-1].isalpha() and "." in cell for cell in header.cells)
    return header.cells != first.cells and (has_figure or (bool(alike) and (shapes[0] == shapes[1] or len(alike) > 1)))


def _is_another_header(row: Row, header: Row, first: Row) -> bool:
    """Different words wherever the first row has numbers. `OOM` in every column is one word."""
    if row.cells == header.cells or any(map(is_number, row.cells)):
        return False
    names = [cell for cell, above in zip(row.cells, first.cells, strict=False) if is_number(above)]
    return len(set(names)) == len(names) > 1 and not any(map(is_missing, names))


def _is_better_header(row: Row, above: Row) -> bool:
    has_data = any(is_number(cell) or (cell and is_missing(cell)) for cell in row.cells)
    is_fuller = _filled(row) >= _filled(above)
    return not has_data and is_fuller and not is_units_row(row.cells) and not _is_like_a_row(above, row)


def _is_case_without_number(row: Row, later: list[Row]) -> bool:
    """Whether a row is a failed case and not the header.

    Such a row names no result, and either says `OOM` or the like, or shares an input with a case that has a number.
    """
    names_result = any(cell and (split_header(cell)[1].unit or is_quantity(cell)) for cell in row.cells[1:])
    cases = (other.cells for other in later if any(map(is_number, other.cells)))
    shares_input = any(cell and cell == below for cells in cases for cell, below in zip(row.cells, cells, strict=False))
    return not names_result and (shares_input or any(map(parse_status, row.cells[1:])))
