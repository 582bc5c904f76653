"""Finds the separator and the header of a CSV file."""

from __future__ import annotations

import csv
import io
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from kernelgauge.errors import UserError
from kernelgauge.importers.labels import is_quantity, split_header
from kernelgauge.importers.numbers import is_missing, is_number, parse_status
from kernelgauge.importers.reading import Reading
from kernelgauge.importers.table import Row, Table, is_units_row, make_table

_SEPARATORS = "\t;|,"  # the comma last, because it is also in numbers
_SAMPLE_ROWS = 200
_EXCEL_HINT = re.compile(r'\A\s*"?sep=.\"?$', re.MULTILINE | re.IGNORECASE)
_RULE = re.compile(r":?-{2,}:?")
_EMPHASIS = re.compile(r"^(\*\*|`)(.+)\1$")


def read_delimited(text: str, reading: Reading) -> Table | None:
    """None if the text is no table."""
    text = _EXCEL_HINT.sub("", text)
    separator = max(_SEPARATORS, key=lambda separator: _regularity(text, separator))
    if not _regularity(text, separator):
        return None
    try:
        rows = list(_rows(text, separator))
    except csv.Error as error:
        raise UserError(f"it is not valid CSV: {error}; is a quotation mark left open?") from None
    comments = [row for row in rows if _is_comment(row)]
    rows = [row for row in rows if not _is_comment(row)]
    start = _find_header(rows)
    if start is None:
        return None
    header, body = rows[start], rows[start + 1 :]
    if all(is_number(cell) for cell in header.cells if cell):
        raise UserError(f"line {header.line} has only numbers, but a table needs a header that names its columns.")
    comments += [row for row in body if len(row.cells) == 1 and not is_number(row.cells[0])]
    body = [row for row in body if len(row.cells) > 1 or is_number(row.cells[0])]
    for row in sorted(comments + rows[:start]):
        reading.count("Passed over {} of title or comment", "line", f"line {row.line}")
    for row in body:
        if _reach(row) > len(header.cells) and len(row.cells) > len(header.cells):
            raise UserError(f"line {row.line} has {len(row.cells)} cells, but the header has {len(header.cells)}.")
        if len(row.cells) < _reach(header):
            reading.count("Read {} with too few cells as lacking the last ones", "row", f"line {row.line}")
        if _is_another_header(row, header, body[0]):
            raise UserError(f"line {row.line} begins another table; put each in a file of its own.")
    # Spreadsheets choose semicolons where the comma is taken.
    return make_table(header, body, reading, usual_mark="comma" if separator == ";" else None)


def _rows(text: str, separator: str) -> Iterator[Row]:
    """Those that are not blank, nor the rule of a Markdown table."""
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
        rows = [row for row in islice(_rows(text, separator), _SAMPLE_ROWS) if not _is_comment(row)]
    except csv.Error:
        return 0
    first = next((index for index, row in enumerate(rows) if len(row.cells) > 1), None)
    if first is None:
        return 0
    count = Counter(len(row.cells) for row in rows if len(row.cells) > 1).most_common(1)[0][1]
    return count if count >= (len(rows) - first) / 3 else 0


def _is_comment(row: Row) -> bool:
    """Not a header such as `# tokens,Triton`, nor a row that begins with a spreadsheet's error."""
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
    wordy = [row for row in rows if _filled(row) > 1 and not any(map(is_number, row.cells))]
    wide = next(row for row in tabular if _filled(row) >= usual - (not row.cells[0]))  # an index has no header
    # Rows with a cell too many must not hide the header.
    start = rows.index(wide)
    if wide not in wordy and start and rows[start - 1] in wordy:
        start -= 1
    while start + 1 < len(rows) and _is_better_header(rows[start + 1], rows[start]):
        if _is_case_without_number(rows[start + 1], rows[start + 2 :]):
            break
        start += 1
    return start


def _is_another_header(row: Row, header: Row, first: Row) -> bool:
    """Different words wherever the first row has numbers. `OOM` in every column is one word."""
    if row.cells == header.cells or any(map(is_number, row.cells)):
        return False
    names = [cell for cell, above in zip(row.cells, first.cells, strict=False) if is_number(above)]
    return len(set(names)) == len(names) > 1 and not any(map(is_missing, names))


def _is_better_header(row: Row, above: Row) -> bool:
    has_data = any(is_number(cell) or (cell and is_missing(cell)) for cell in row.cells)
    return not has_data and _filled(row) >= _filled(above) and not is_units_row(row.cells)


def _is_case_without_number(row: Row, later: list[Row]) -> bool:
    """It says `OOM` or the like and names no result, or it has an input that a case with a number has too."""
    names_result = any(cell and (split_header(cell)[1].unit or is_quantity(cell)) for cell in row.cells[1:])
    cases = (other.cells for other in later[:_SAMPLE_ROWS] if any(map(is_number, other.cells)))
    shares_input = any(cell and cell == below for cells in cases for cell, below in zip(row.cells, cells, strict=False))
    return not names_result and (shares_input or any(map(parse_status, row.cells[1:])))
