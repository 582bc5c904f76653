"""Run documents to and from JSON, with errors that name the field."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from kernelgauge.document.schema import WITHOUT_NUL, RunDocument
from kernelgauge.errors import DocumentError

_PROBLEMS = {
    "missing": "is required",
    "string_unicode": "must not contain a lone surrogate",
    "model_type": "must be a JSON object",
    "dict_type": "must be a JSON object",
}
_RESULTS_AT_ONCE = 50

_encode_sorted = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


class DocumentTooLargeError(DocumentError):
    """A list or a text is past its limit."""


def load_json(data: bytes | str) -> Any:
    """Parse JSON, reading `1.0` as `1` so that equal values are equal in Python too."""
    try:
        return json.loads(data, parse_float=_parse_float)
    except json.JSONDecodeError as error:
        raise DocumentError("", f"not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}") from None
    except RecursionError:
        raise DocumentError("", "not readable JSON: it is nested too deeply") from None
    except UnicodeDecodeError as error:
        raise DocumentError("", f"not valid JSON: byte {error.start} is not {error.encoding} text") from None
    except ValueError:
        raise DocumentError("", "not readable JSON: it holds a number with too many digits") from None


def content_hash(value: Any) -> str:
    """The same for any two spellings of one JSON value, given that `load_json` read them."""
    digest = hashlib.sha256()
    for piece in _sorted_json(value):
        digest.update(piece.encode())
    return digest.hexdigest()


def _sorted_json(value: Any) -> Iterator[str]:
    """JSON with sorted keys, a few results at a time. At once it takes twice a document's size in memory."""
    if not (isinstance(value, dict) and isinstance(value.get("results"), list)):
        yield _encode_sorted(value)
        return
    for place, (key, field) in enumerate(sorted(value.items())):
        yield f"{',' if place else '{'}{_encode_sorted(key)}:"
        if key == "results" and field:
            for start in range(0, len(field), _RESULTS_AT_ONCE):
                yield ("," if start else "[") + _encode_sorted(field[start : start + _RESULTS_AT_ONCE])[1:-1]
            yield "]"
        else:
            yield _encode_sorted(field)
    yield "}"


def validate_document(value: Any) -> RunDocument:
    try:
        return RunDocument.model_validate(value)
    except ValidationError as error:
        raise describe_error(error.errors(include_url=False, include_input=False)[0]) from None


def parse_document(data: bytes | str) -> RunDocument:
    return validate_document(load_json(data))


def dump_document(document: RunDocument) -> str:
    """One line of JSON."""
    return document.model_dump_json(by_alias=True, exclude_defaults=True)


def describe_error(error: Mapping[str, Any]) -> DocumentError:
    """One of pydantic's errors as a path and a problem."""
    context = error.get("ctx", {})
    field = _format_path([*error["loc"], *([context["field"]] if "field" in context else [])])
    if context.get("pattern") == WITHOUT_NUL:
        problem = "must not contain a NUL byte"
    else:
        message = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
        problem = _PROBLEMS.get(error["type"], message[:1].lower() + message[1:].replace(" after validation", ""))
    kind = DocumentTooLargeError if error["type"] in ("too_long", "string_too_long") else DocumentError
    return kind(field, problem if field else f"the document {problem}")


def _format_path(steps: Iterable[int | str]) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in steps if step != "[key]")
    return path.removeprefix(".").encode(errors="backslashreplace").decode().replace("\0", "\\0")


def _parse_float(text: str) -> float | int:
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
