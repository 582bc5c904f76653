"""The columns whose role is not plain, for which an import stops and asks."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import permutations

from kernelgauge.document.units import TIME, parse_unit
from kernelgauge.importers.labels import tidy_unit, words
from kernelgauge.importers.numbers import parse_quantity
from kernelgauge.importers.roles import (
    OF_DIMENSION,
    USUAL_PROVIDERS,
    Column,
    is_irregular,
    is_unlike,
    looks_generated,
    may_change,
    names_input,
)
from kernelgauge.importers.table import Table

# With one of these in its header, a word names the case or switches something on.
_CHOSEN = re.compile(
    r"name|label|case|config|variant|workload|scenario|op|kernel|benchmark|backend|provider|use|enable"
)
_POSITIONS = {"row", "rank", "case", "item", "order", "position"}
_TUNED = re.compile(r"block(?:size)?[mnk]|num(?:warps|stages|ctas)|algo(?:rithm)?|tactic")
_MOST_TO_COMPARE = 12  # columns, and rows


def doubtful_results(values: list[Column], table: Table, given_unit: str) -> list[Column]:
    """The columns that would get their unit from --unit, though they are unlike the other results."""
    bare = [c for c in values if not c.has_unit and c.kind != "empty" and not c.header.endswith("()")]
    dimension = parse_unit(tidy_unit(given_unit)).dimension
    own = OF_DIMENSION[dimension or TIME]
    any_named = any(c.has_unit and not c.is_figure for c in values) or any(own & {*words(c.header)} for c in bare)
    any_fractional = any(c.is_fractional for c in values)

    def is_doubtful(column: Column) -> bool:
        if is_unlike(column.header, given_unit) or (dimension and _is_quotient(column, values, table)):
            return True
        if column.is_figure or column.is_usual_provider or own.intersection(words(column.header)):
            return False
        return any_named or (any_fractional and column.kind == "whole" and all(map(str.isdecimal, column.cells)))

    return list(filter(is_doubtful, bare))


def _is_quotient(column: Column, values: list[Column], table: Table) -> bool:
    """Whether a column is one earlier column divided by another, under whatever name."""
    if len(values) > _MOST_TO_COMPARE or not column.is_fractional or USUAL_PROVIDERS.fullmatch(column.key):
        return False

    def fits(*three: Column) -> bool:
        rows = (
            [parse_quantity(r.cells[c.index], table.decimal)[0] for c in three] for r in table.rows[:_MOST_TO_COMPARE]
        )
        errors = [abs(a / b / quotient - 1) for a, b, quotient in rows if a and b and quotient]
        return len(errors) > (column.kind == "round") and max(errors) < 0.01

    return any(fits(a, b, column) for a, b in permutations([c for c in values if c.index < column.index], 2))


def doubtful_inputs(axes: list[Column], first_result: int, table: Table, others: Sequence[int]) -> list[Column]:
    """The columns that may change from run to run. `others` also tell rows apart, as the benchmark's name does.

    A column is plainly an input if it is named like one, if rows differ in nothing else, or if it stands before the
    results and holds what a person would choose, and not a word that merely describes each case.
    """
    keys = [*others, *(column.index for column in axes)]

    def is_doubtful(column: Column) -> bool:
        is_position = column.key in _POSITIONS and _counts_rows(column)
        is_named = names_input(column.header) and not (is_position or _TUNED.fullmatch(column.key))
        if column.kind in ("empty", "setting") or is_named:
            return False
        if all(map(looks_generated, column.cells)) and (column.kind != "whole" or is_irregular(column.cells)):
            return True
        if keys == [0]:  # Triton begins with an input
            return False
        is_suspect = may_change(column.header, column.cells)
        rest = [index for index in keys if index != column.index]
        if _count_cases(table, rest) < len(table.rows):
            return is_suspect and _looks_found(column)
        is_one_word = column.kind == "text" and len(column.cells) > 1 and len(set(column.cells)) == 1
        if min(keys) < first_result < column.index and not is_one_word:
            return True
        return is_suspect or is_position or _looks_found(column) or is_outcome(column)

    def is_outcome(column: Column) -> bool:
        """`bound` or `num_warps`, which differs between cases that the columns before it already tell apart."""
        is_wordy = column.kind == "text" and not any(re.search(r"\d", cell) for cell in column.cells)
        if not _TUNED.fullmatch(column.key) and (not is_wordy or any(map(_CHOSEN.fullmatch, words(column.header)))):
            return False
        earlier = [index for index in keys if index < column.index]
        varies = _count_cases(table, [*others, column.index]) > _count_cases(table, others)
        return varies and _count_cases(table, earlier) == len(table.rows)

    return list(filter(is_doubtful, axes))


def _count_cases(table: Table, columns: Sequence[int]) -> int:
    return len({tuple(row.cells[index] for index in columns) for row in table.rows})


def _counts_rows(column: Column) -> bool:
    first = int(column.cells[:1] == ["1"])
    return len(column.cells) > 1 and all(cell == str(n) for n, cell in enumerate(column.cells, first))


def _looks_found(column: Column) -> bool:
    if column.kind == "round":
        digits = (re.sub(r"\D", "", cell).strip("0") for cell in column.cells)
        return not column.has_few_values and all(len(some) > 2 and some[-1] != "5" for some in digits)
    return column.kind == "measured" or is_irregular(column.cells)
