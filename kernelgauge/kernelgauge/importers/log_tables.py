"""Finds a known tool's CSV by its header, since such tools print it amid their own and the program's output."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from kernelgauge.errors import UserError
from kernelgauge.importers.numbers import DecimalMark
from kernelgauge.importers.reading import Reading
from kernelgauge.importers.table import SEPARATORS, Row, decimal_mark, header_key, is_index, split_rows

_LONGEST_LINE = 2**22  # Nsight Compute's raw page has thousands of columns
_MOST_LINES_IN_A_CELL = 200
_EMPTY = {"NaN", "nan", "NA", "<NA>", "#N/A"}  # as pandas, R and Excel save an empty cell


@dataclass(frozen=True)
class Section:
    """A header, and the lines up to the next one. An index that pandas added has an empty header."""

    headers: list[str]
    separator: str
    start: int
    end: int

    def rows(self, lines: list[str], reading: Reading, is_row: Callable[[list[str]], bool]) -> Iterator[Row]:
        """The rows that `is_row` takes for the tool's, with a cell for each header. Their lines are emptied."""
        width = reach = len(self.headers)
        for number in range(self.start + 1, self.end):
            if self.separator not in lines[number]:
                continue
            cells, last = self._cells(lines, number)
            padded = ["" if cell in _EMPTY else cell for cell in (cells + [""] * width)[:width]]
            if not is_row(padded):
                if sum(map(bool, cells)) > width / 2:
                    reading.count("Passed over {} that the header does not fit", "line", f"line {number + 1}")
                continue
            if any(cells[width:]):
                raise UserError(f"line {number + 1} has {len(cells)} cells, but the header has {width}.")
            lines[number : last + 1] = [""] * (last + 1 - number)
            if last == len(lines) - 1 and len(cells) < reach:  # its last number may have lost digits
                reading.count("Skipped {} that the file cuts off", "row", f"line {number + 1}")
            else:
                yield Row(number + 1, padded)
            reach = min(reach, len(cells))

    def decimal(self, cells: Iterable[str], reading: Reading) -> DecimalMark:
        return decimal_mark(list(cells), reading, "comma" if self.separator == ";" else None)

    def _cells(self, lines: list[str], first: int) -> tuple[list[str], int]:
        """The cells of the row that begins in a line, and the line in which it ends."""
        last = first
        if lines[first].count('"') % 2 and f'{self.separator}"' in lines[first]:
            following = range(first + 1, min(first + _MOST_LINES_IN_A_CELL, self.end))
            last = next((number for number in following if lines[number].count('"') % 2), first)
        cells = _split("\n".join(lines[first : last + 1]), self.separator)
        if last > first and len(cells) != len(self.headers):
            cells, last = _split(lines[first], self.separator), first
        return _join_brackets(cells, self.separator) if len(cells) > len(self.headers) else cells, last


def find_sections(
    lines: list[str], clue: re.Pattern[str], is_header: Callable[[list[str], str], bool]
) -> list[Section]:
    """`is_header` gets the cells and the separator of the lines in which `clue` occurs."""
    found: list[tuple[int, list[str], str]] = []
    for number, line in enumerate(lines):
        for separator in SEPARATORS if clue.search(line, 0, _LONGEST_LINE) else "":
            cells = _split(unicodedata.normalize("NFKC", line), separator)
            headers = ["" if is_index(cell) else " ".join(cell.split()) for cell in cells]
            if len(headers) > 1 and is_header(headers, separator):
                found.append((number, headers, separator))
                break
    bounds = pairwise([*(number for number, _, _ in found), len(lines)])
    return [Section(headers, separator, *span) for (_, headers, separator), span in zip(found, bounds, strict=True)]


def read_sections(
    lines: list[str], reading: Reading, needed: Sequence[str], read: Callable[[Section, list[str], Reading], None]
) -> bool:
    """Read the sections whose headers have these keys, of which the last is one word. Tell whether there were any."""
    if reading.hints.describes_columns:
        return False
    clue = re.compile(needed[-1], re.IGNORECASE)
    sections = find_sections(lines, clue, lambda headers, _: set(needed) <= set(map(header_key, headers)))
    for section in sections:
        read(section, lines, reading)
    return bool(sections)


def _split(text: str, separator: str) -> list[str]:
    try:
        return next((row.cells for row in split_rows(text, separator)), []) if len(text) < _LONGEST_LINE else []
    except csv.Error:
        return []


def _join_brackets(cells: list[str], separator: str) -> list[str]:
    """NVBench quotes nothing, not even a type such as `pair<int, float>`."""
    groups: list[list[str]] = []
    depth = 0
    for cell in cells:
        if depth <= 0:
            groups.append([])
        groups[-1].append(cell)
        depth = max(depth, 0) + sum(map(cell.count, "<([{")) - sum(map(cell.count, ">)]}"))
    return [f"{separator} ".join(group) for group in groups]
