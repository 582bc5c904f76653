"""The text of a cell as a number, a parameter or a date."""

from __future__ import annotations

import json
import math
import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from kernelgauge.document.cells import Params, Scalar
from kernelgauge.document.schema import Moment, Status
from kernelgauge.importers.labels import read_label

DecimalMark = Literal["point", "comma"]

_SEPARATORS = {"point": (".", ","), "comma": (",", ".")}  # of decimals, and of thousands
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{thousands}' ]\d{{3}})+|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)"
        r"(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, (decimal, thousands) in _SEPARATORS.items()
}
_WITH_UNIT = re.compile(r"(?P<number>.{0,60}?\d)\s*(?P<unit>[^\d\s.,+-][^\d\s]*)")
_SPREAD = re.compile(r"(?:±|\+/?-) ?\d[\d.,]*(?:[eE][-+]?\d+)? ?(?P<unit>[^\d\s.,][^\d\s]*)?$")
_SEVEN_DIGITS = re.compile(r"\d[.,]\d{6}e\+\d\d")
_MISSING = re.compile(r"|-|n/?a|nan|<na>|null|none|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)
_STATUSES: dict[Status, re.Pattern[str]] = {
    "incorrect": re.compile(r"incorrect|wrong|mismatch"),
    "timeout": re.compile(r"timed?.?out"),
    "skipped": re.compile(r"skip|unsupported|not.supported"),
    "error": re.compile(r"fail|err(?:or|\b)|crash|oom\b|out.of.memory"),
}
_PAIR = re.compile(r"([^\W\d]\w*) ?[=:] *([^=\s][^=]*)")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_DATE = re.compile(
    r"(?P<first>\d{1,4})(?P<mark>[-/. ])(?P<middle>\d\d?|[A-Za-z]{3,9})(?P=mark)(?P<last>\d{1,4})"
    r"(?:,?[-T ](?P<clock>.+))?$"
)
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_MOMENT: TypeAdapter[datetime] = TypeAdapter(Moment)


def parse_number(text: str, mark: DecimalMark = "point") -> float | None:
    """The finite number that the text spells, or None."""
    text = _in_ascii(text)
    if not _NUMBERS[mark].fullmatch(text):
        return None
    decimal, thousands = _SEPARATORS[mark]
    number = float(re.sub(f"[{thousands}' ]", "", text).replace(decimal, "."))
    return number if math.isfinite(number) else None


def parse_quantity(text: str, mark: DecimalMark) -> tuple[float | None, str | None]:
    """A number, and the unit if one is typed beside it: `4.19 us`, or `4.19 ± 0.02 us`."""
    number, unit = _split_unit(text)
    return parse_number(number, mark), unit


def is_number(text: str) -> bool:
    """Whether the text is a number with either decimal mark."""
    return bool(_fitting_marks(text))


def has_spread(text: str) -> bool:
    return _SPREAD.search(text) is not None and is_number(text)


def is_missing(text: str) -> bool:
    """Whether a cell is one of the ways to write nothing: empty, `N/A`, `NaN`, `None`, `#DIV/0!`."""
    return _MISSING.fullmatch(text) is not None


def is_blank(text: str) -> bool:
    """Whether a cell that should hold a number has none: it is missing, or a word such as `OOM` or `inf`."""
    return is_missing(text) or not any(character.isdigit() for character in text)


def parse_status(text: str) -> Status | None:
    """What a cell such as `FAILED`, `OOM` or `skipped: no fp8` says went wrong."""
    return next((status for status, pattern in _STATUSES.items() if pattern.match(text.casefold())), None)


def find_decimal_mark(cells: Iterable[str]) -> tuple[DecimalMark | None, str | None]:
    """The mark that most of the telling cells use; else None, and a cell such as `1,234` if there is one."""
    votes = {"point": 0, "comma": 0}
    doubtful = None
    for cell in cells:
        marks = _fitting_marks(cell) if "," in cell or "." in cell else []
        if len(marks) == 1:
            votes[marks[0]] += 1
        elif marks and "," in cell:
            doubtful = doubtful or cell
    if not any(votes.values()):
        return None, doubtful
    return "comma" if votes["comma"] > votes["point"] else "point", None


def parse_param(text: str, mark: DecimalMark | None = None) -> Scalar:
    """The value that was printed: `1024.000000` is 1024, and `True` a boolean.

    Only a spreadsheet, whose decimal mark is given, groups thousands. From a program, `128,256` is a list.
    """
    if text.casefold() in ("true", "false"):
        return text.casefold() == "true"
    if re.fullmatch(r"-?\d{1,30}", text, re.ASCII):
        return int(text)
    number = parse_number(text, mark or "point")
    if number is None or (mark is None and re.search("[, ]", text)):
        return text
    if number > 1e7 and _SEVEN_DIGITS.fullmatch(text):
        # pandas prints large sizes to seven digits, and these are nearly always powers of two.
        power = 2.0 ** min(round(math.log2(number)), 1023)
        number = power if float(f"{power:.6e}") == number else number
    return int(number) if number.is_integer() else number


def parse_pairs(text: str) -> Params | None:
    """The params in `M=8, N=2` or `M: 8, N: 2`, or None if the text is anything else."""
    pairs = [_PAIR.fullmatch(part) for part in split_list(text)]
    params = {pair[1]: parse_param(pair[2]) for pair in pairs if pair}
    return params if len(params) == len(pairs) else None


def split_list(text: str) -> list[str]:
    """The parts between the commas that stand outside brackets."""
    parts, depth, start = [], 0, 0
    for mark in re.finditer(r"[,()\[\]{}]", text):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if mark[0] == "," and depth <= 0:
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
    return [*parts, text[start:].strip()]


def as_param(value: Any) -> Scalar:
    """Any JSON value as a flat scalar, without the addresses that differ from one process to the next."""
    if isinstance(value, list | dict):
        value = json.dumps(value, sort_keys=True, ensure_ascii=False)
    if isinstance(value, str):
        return _ADDRESS.sub("", value)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    scalar: Scalar = value
    return scalar


def typed_param(value: Any) -> Scalar:
    """The same, but `"1024"` is 1024, as it is in a table."""

    def typed(item: Any) -> Any:
        return parse_param(item) if isinstance(item, str) else item

    return as_param(list(map(typed, value)) if isinstance(value, list) else typed(value))


def parse_moment(text: str) -> datetime | None:
    """The time that the text spells, in UTC unless it names a zone. None if it is ambiguous, like 01/02/2024."""
    match = _DATE.match(text.strip())
    if match is None:
        return None
    first, middle, last = match["first"], match["middle"], match["last"]
    if not middle.isdecimal():
        middle = str(_MONTHS.find(middle[:3].lower()) // 4 + 1)
    elif len(first) < 4 and match["mark"] != "." and int(first) <= 12:
        if int(middle) <= 12 and int(first) != int(middle):
            return None
        first, middle = middle, first
    year, day = (first, last) if len(first) == 4 else (last, first)
    clock = re.sub(r"^\d:", r"0\g<0>", match["clock"] or "00:00")
    try:
        return _MOMENT.validate_python(f"{year}-{int(middle):02}-{int(day):02}T{clock}")
    except (ValidationError, OverflowError):
        return None


def _fitting_marks(text: str) -> list[DecimalMark]:
    number = _in_ascii(_split_unit(text)[0])
    marks: list[DecimalMark] = ["point", "comma"]
    return [mark for mark in marks if _NUMBERS[mark].fullmatch(number)]


def _without_spread(text: str) -> str:
    """A unit after the spread is the number's too, unless that has its own: `1.2 ms ± 30 µs`."""
    spread = _SPREAD.search(text)
    if spread is None:
        return text
    value, unit = text[: spread.start()].rstrip(), spread["unit"]
    return f"{value} {unit}" if unit and unit != "%" and value[-1:].isdigit() else value


def _split_unit(text: str) -> tuple[str, str | None]:
    text = _without_spread(text)
    match = None if text[-1:].isdigit() else _WITH_UNIT.fullmatch(text)
    # 7B is a model, not seven bytes.
    unit = read_label(match["unit"]).unit if match and not re.search(r"\d[BS]$", text) else None
    return (match["number"], unit) if match and unit else (text, None)


def _in_ascii(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text).replace("−", "-")
