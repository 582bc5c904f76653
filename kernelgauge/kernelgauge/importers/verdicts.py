"""What a row's `status`, `correct` or `passed` says of its case."""

from __future__ import annotations

import re

from kernelgauge.document import Status
from kernelgauge.importers.labels import words
from kernelgauge.importers.numbers import is_missing, parse_param, parse_status
from kernelgauge.importers.reading import Reading
from kernelgauge.importers.table import Row, Table

_YES = re.compile(r"[✓✔✅]|(?:ok|pass(?:ed)?|succe\w+|true|y(?:es)?|correct|valid|done|completed?|no errors?)\b", re.I)
_NO = re.compile(r"[✗✘✖❌×]|(?:false|no?|invalid)$|not (?:ok|correct|passed)\b", re.I)
_NONE_OF = re.compile(r"\b(?:0|no|without)[ _]\w+", re.I)  # as in 0 errors
_CORRECTNESS: dict[int, Status] = {0: "incorrect", 1: "ok"}
_EXIT_CODES: dict[int, Status] = {0: "ok"}  # a status of 1 may be a failure, or true


def find_failure(table: Table, row: Row, columns: list[int], reading: Reading) -> tuple[Status, str] | None:
    for index in columns:
        header, text = table.headers[index], row.cells[index]
        status = _read_verdict(text, of_correctness=words(header) != ["status"])
        if status is None:
            reading.count("Could not read {}, and kept the numbers", "verdict", f"{text!r} in line {row.line}")
        elif status != "ok":
            return status, f"{header}: {text}"
    return None


def _read_verdict(text: str, *, of_correctness: bool) -> Status | None:
    number = parse_param(text.replace(",", "."))
    if type(number) is int:
        return (_CORRECTNESS if of_correctness else _EXIT_CODES).get(number)
    said = words(_NONE_OF.sub("", text))
    named = next(filter(None, (parse_status(" ".join(said[start:])) for start in range(len(said)))), None)
    if is_missing(text) or (not named and _YES.match(text.replace("_", " "))):
        return "ok"
    if _NO.match(text) or said in (["fail"], ["failed"]):
        return "incorrect" if of_correctness else named or "error"
    return named
