"""The columns in which a table says whether a case worked, and what their cells mean."""

from __future__ import annotations

import re
import unicodedata

from kernelgauge.document.schema import Status
from kernelgauge.importers.labels import is_quantity, words
from kernelgauge.importers.numbers import is_missing, parse_param, parse_status
from kernelgauge.importers.roles import Column, is_aside, names_input
from kernelgauge.importers.table import header_key

_USUAL = {"status", "correct", "correctness", "passed"}
_OF_RUNNING = {"status", "outcome", "disposition", "success", "ok", "result"}
_OF_CORRECTNESS = {
    *("correct", "correctness", "passed", "pass", "accuracy", "match", "matches", "allclose", "close", "equal"),
    *("verified", "valid", "validated"),
}
_OF_FAILING: dict[str, Status] = {
    "skipped": "skipped",
    **dict.fromkeys(("failed", "failure", "error", "exception", "oom", "exitcode", "returncode"), "error"),
    **dict.fromkeys(("incorrect", "wrong", "errors", "mismatch", "mismatches", "hasnan"), "incorrect"),
}
_ALL = {*_OF_RUNNING, *_OF_CORRECTNESS, *_OF_FAILING}
# With true or false, these may be settings.
_OF_CHECKING = {"check", "verify", "verification", "validation", "numerics", "test"}
_SETTING = re.compile(r"(?:one|two|single|multi|first|second)pass|\w+result|(?:max|allowed)(?:errors|mismatches)")
_TWO_WORDS = re.compile(r"(exit|return) (code)|(has) (nan)s?|(error) (?:msg|message|occurred)")
_PLAIN = re.compile(
    r"[✓✔✅✗✘✖❌]|(?:ok|pass(?:ed)?|success|fail(?:ed|ure)?|(?:in)?correct|mismatch|crash(?:ed)?|done|timeout)\b", re.I
)

_YES = re.compile(r"[✓✔✅]|(?:ok|pass(?:ed)?|succe\w+|true|y(?:es)?|correct|valid|done|completed?|no errors?)\b", re.I)
_NO = re.compile(r"[✗✘✖❌×]|(?:false|no?|invalid)$|not (?:ok|correct|passed)\b", re.I)
_NONE_OF = re.compile(r"\b(?:0|no|without)[ _]\w+", re.I)  # as in 0 errors
_CORRECTNESS: dict[int, Status] = {0: "incorrect", 1: "ok"}
_EXIT_CODES: dict[int, Status] = {0: "ok"}  # a status of 1 may be a failure, or true


def is_verdict(column: Column, *, by_row: bool) -> bool:
    """`status`, `is_correct` or `triton-accuracy`, or any column of PASS and FAIL.

    Under a less usual header, the cells must be verdicts too.
    """
    if column.kind not in ("text", "whole", "empty") or not words(column.header):
        return False
    if _topic(column.header) in _ALL and not _SETTING.fullmatch(column.key):
        if column.key in ("result", "error") and column.kind != "text":
            return False
        if column.key in {*_USUAL, "disposition"} or all(read_verdict(column.header, c) for c in set(column.cells)):
            return True
    plain = [cell for cell in column.cells if _PLAIN.match(cell)]
    is_provider = column.has_unit or not (by_row or any(map(_YES.match, plain)))  # one that failed in every row
    is_enough = len(plain) * (1 if is_aside(column.header) else 2) >= len(column.cells) > 0
    return is_enough and not is_provider and not names_input(column.header)


def names_verdict(metric: str) -> bool:
    """Whether a metric's values say if its case worked. An `accuracy` may be a score."""
    return header_key(metric).removeprefix("is") in {*_USUAL, "pass", "success", "allclose", "verified"}


def subject(header: str) -> tuple[str, ...]:
    """Whom a column is about: `triton` for both `triton_time` and `triton_correct`."""
    return tuple(word for word in _words(header) if word not in {*_ALL, *_OF_CHECKING, "is"} and not is_quantity(word))


def _words(header: str) -> list[str]:
    return _TWO_WORDS.sub(lambda found: "".join(found.groups("")), " ".join(words(header))).split()


def _topic(header: str) -> str:
    return _words(header)[-1]


def read_verdict(header: str, text: str) -> Status | None:
    """None if the cell is not understood."""
    topic, text = _topic(header), unicodedata.normalize("NFKC", text)
    number = parse_param(text.replace(",", "."))
    if is_missing(text):
        return "ok"
    if failure := _OF_FAILING.get(topic):
        if number == 0 or _NO.match(text) or text.casefold() in ("ok", "no error"):
            return "ok"
        is_message = topic in ("error", "exception", "failure") and isinstance(number, str)
        is_count = topic in ("exitcode", "returncode", "mismatches", "wrong", "errors") and type(number) is int
        return failure if number == 1 or _YES.match(text) or is_message or is_count else None
    if type(number) is int:
        found = (_EXIT_CODES if topic == "status" else _CORRECTNESS).get(number)
        return "error" if found == "incorrect" and topic in _OF_RUNNING else found
    said = words(_NONE_OF.sub("", text))
    named = next(filter(None, (parse_status(" ".join(said[start:])) for start in range(len(said)))), None)
    if not named and _YES.match(text.replace("_", " ")):
        return "ok"
    if _NO.match(text) or said in (["fail"], ["failed"], ["fail", "accuracy"]):
        return "incorrect" if topic in _OF_CORRECTNESS or topic in _OF_CHECKING else named or "error"
    return named
