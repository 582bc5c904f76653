"""Tells a table's totals and averages from its cases. `mean` or `max` may be a kernel, so its name is not enough."""

from __future__ import annotations

import math
import re
import statistics
from collections.abc import Callable, Sequence

from kernelgauge.importers.labels import words
from kernelgauge.importers.numbers import is_missing, is_number, parse_number

_LABEL = re.compile(
    r"(?:(?:grand|overall|sub) ?)?(?:totals?|average|avg|mean)|geo(?:metric)?[ _.-]*mean|gmean|overall|summary|all"
    r"|sum|median|min(?:imum)?|max(?:imum)?|std(?:dev)?",
    re.IGNORECASE,
)
# What may stand beside the statistic, as in `Mean latency` or `Average of 12 shapes`. In `avg pool`, more does.
_FILLER = re.compile(
    r"\d+|of|over|across|all|the|weighted|harmonic|arithmetic|time|runtime|latency|throughput|speedup"
    r"|(?:kernel|benchmark|case|shape|size|row|op|model|result)s"
)
_NEVER_A_CASE = re.compile(r"total|geo|gmean|overall|summary|average", re.IGNORECASE)
_NEVER_A_NAME = re.compile(r"geo|gmean|overall|summary", re.IGNORECASE)
_SUMS_UP = re.compile(r"total|sum|av|mean|all", re.IGNORECASE)
_STATISTICS: dict[str, Callable[[list[float]], float]] = {
    "sum|total|all": math.fsum,
    "mean|av|all": statistics.fmean,
    "geo|gmean": lambda numbers: statistics.geometric_mean(numbers) if min(numbers) > 0 else math.nan,
    "median": statistics.median,
    "min": min,
    "max": max,
    "std": statistics.stdev,
}


def find_summaries(rows: Sequence[list[str]]) -> set[int]:
    """The positions of the rows that sum up others."""
    found = _labelled(rows) | _aggregates(rows)
    cases = [cells for at, cells in enumerate(rows[:-1]) if at not in found]
    return found | ({len(rows) - 1} if len(cases) > 1 and _is_bottom_line(rows[-1], cases) else set())


def _is_bottom_line(cells: list[str], cases: list[list[str]]) -> bool:
    """Whether a row, under whatever name, lacks an input that all others have, and holds their sum or mean."""
    gaps = (index for index, cell in enumerate(cells) if is_missing(cell))
    has_gap = any(not any(is_missing(case[index]) for case in cases) for index in gaps)
    has_digits = any(re.search(r"\d[.,]\d", cell) for cell in cells)
    return has_gap and has_digits and _Figures(cases).are_summed_up("all", cells)


def _aggregates(rows: Sequence[list[str]]) -> set[int]:
    """Google Benchmark adds `_mean`, `_median`, `_stddev` and `_cv` to a case's repetitions, or gives only these."""
    names = {cells[0] for cells in rows}
    found = set()
    for at, cells in enumerate(rows):
        case, _, statistic = cells[0].rpartition("_")
        if statistic in ("mean", "median", "stddev", "cv") and {f"{case}_median", f"{case}_stddev"} <= names:
            found |= {at} if case in names or statistic in ("stddev", "cv") else set()
    return found


def _labelled(rows: Sequence[list[str]]) -> set[int]:
    labels = {at: found for at, cells in enumerate(rows) if (found := _label(cells))}
    cases = [cells for at, cells in enumerate(rows) if at not in labels] if labels else []
    if not cases:
        return set()
    last_case = next(at for at in reversed(range(len(rows))) if at not in labels)
    columns = list(zip(*cases, strict=True))
    filled = [not any(map(is_missing, column)) for column in columns]
    numeric = [all(is_number(cell) for cell in column if cell) and any(column) for column in columns]
    summaries = set()
    group: list[list[str]] = []  # the cases since the last summary
    whole_table = _Figures(cases)
    figures = None
    for at, cells in enumerate(rows):
        if at not in labels:
            group, figures = [] if figures else group, None
            group.append(cells)
            continue
        figures = figures or _Figures(group)
        index, label = labels[at]
        is_first, is_below = not any(cells[:index]), at > last_case
        has_gap = any(is_missing(cell) and is_filled for cell, is_filled in zip(cells, filled, strict=True))
        if (
            numeric[index]
            or (is_first and _NEVER_A_NAME.match(label))
            or (is_first and is_below and _NEVER_A_CASE.search(label))
            or (has_gap and ((is_below and _SUMS_UP.search(label)) or _NEVER_A_CASE.search(label)))
            or figures.are_summed_up(label, cells)
            or (is_below and whole_table.are_summed_up(label, cells))
        ):
            summaries.add(at)
    # Below the first summary at the end, the others are statistics too.
    first = min((at for at in summaries if at > last_case), default=len(rows))
    return summaries | set(range(first, len(rows)))


def _label(cells: list[str]) -> tuple[int, str] | None:
    for index, cell in enumerate(cells):
        if _LABEL.search(cell):
            named = words(cell.partition("(")[0])
            text = " ".join(word for word in named if not _FILLER.fullmatch(word)) or ("all" if "all" in named else "")
            if _LABEL.fullmatch(text) and (len(named) == 1 or " " in cell or _LABEL.fullmatch(cell)):
                return index, text
            # `attention total` may be a kernel, as `sum` may.
            if " " in cell and named and named[-1] in ("total", "subtotal", "average"):
                return index, "mean" if named[-1] == "average" else "sum"
        elif cell in ("Σ", "∑", "Ø", "⌀"):
            return index, "all"
    return None


class _Figures:
    """The statistics of some rows, each worked out when first asked for."""

    def __init__(self, rows: list[list[str]]) -> None:
        self._rows = rows
        self._known: dict[tuple[int, str], float] = {}

    def are_summed_up(self, label: str, cells: list[str]) -> bool:
        """Whether the row's fractions are all the statistic that it is named after, to the digits that it shows."""
        numbers = {index: number for index, cell in enumerate(cells) if (number := _number(cell)) is not None}
        compared = {index: n for index, n in numbers.items() if not n.is_integer()} or dict([*numbers.items()][-1:])
        return bool(compared) and any(
            all(abs(self._of(index, names) - n) <= _precision(cells[index]) for index, n in compared.items())
            for names in _STATISTICS
            if re.search(names, label, re.IGNORECASE)
        )

    def _of(self, index: int, names: str) -> float:
        if (index, names) not in self._known:
            numbers = [n for cells in self._rows if (n := _number(cells[index])) is not None and abs(n) < 1e30]
            is_telling = len(set(numbers)) > 1 or (len(numbers) == len(self._rows) == 1 and "mean" in names)
            self._known[index, names] = _STATISTICS[names](numbers) if is_telling else math.nan
        return self._known[index, names]


def _number(cell: str) -> float | None:
    return parse_number(cell.replace(",", ".") if "." not in cell else cell)


def _precision(cell: str) -> float:
    decimals = re.search(r"[.,](\d+)$", cell)
    return max(0.51 * 10.0 ** -len(decimals[1] if decimals else ""), 1e-9)
