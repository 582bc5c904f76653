"""Decompresses and parses a large JSON body within the limits."""

from __future__ import annotations

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from kernelgauge.document import limits
from kernelgauge.document.parsing import content_hash, load_json, validate_document
from kernelgauge.document.schema import RunDocument
from kernelgauge_service.app.middleware import too_large
from kernelgauge_service.errors import RefusalError

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_UNMEASURED_BYTES = 32 * 2**20

_CHEAP_TO_PARSE_BYTES = 4 * 2**20
_OUTLINE_PIECE_BYTES = 2**18
_LONGEST_STRING_BYTES = 12 * limits.TEXT_LENGTH  # a character can be two \u escapes
_NO_SYNTAX = bytes(set(range(256)) - set(b'"[]{},'))
_STRING = re.compile(rb'"[^"]*"')
_STEP_IN_DEPTH = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)


def read_run(body: IO[bytes], content_encoding: str) -> tuple[RunDocument, str]:
    """A run document, and the hash of its content."""
    value = parse_body(decode_body(body, content_encoding))
    digest = content_hash(value)
    if isinstance(value, dict) and isinstance(results := value.get("results"), list):
        # Each is freed once it is validated, so that the run is not in memory twice.
        results.reverse()
        value["results"] = (results.pop() for _ in range(len(results)))
    return validate_document(value), digest


def decode_body(body: IO[bytes], content_encoding: str) -> bytes:
    encoding = content_encoding.strip().lower()
    if encoding in ("gzip", "x-gzip"):
        return _decompress(body)
    if encoding not in ("", "identity"):
        raise RefusalError(415, f"Content-Encoding must be gzip or absent, not {encoding!r}.")
    data = body.read()
    if data.startswith(_GZIP_MAGIC):
        raise RefusalError(400, "The body is compressed, but the header `Content-Encoding: gzip` is missing.")
    return data


def parse_body(data: bytes) -> Any:
    check_outline(data)
    return load_json(data)


def _decompress(body: IO[bytes]) -> bytes:
    try:
        with gzip.GzipFile(fileobj=body, mode="rb") as stream:
            start = stream.read(_GZIP_UNMEASURED_BYTES)
            # The rest is measured first and kept second, so that refusing a bomb takes little memory.
            if (size := stream.seek(limits.BODY_BYTES + 1)) > limits.BODY_BYTES:
                raise RefusalError(413, too_large(limits.BODY_BYTES, " once decompressed"))
            if size == len(start):
                return start
            stream.seek(0)
            return stream.read()
    except (OSError, EOFError, zlib.error) as error:
        raise RefusalError(400, f"The body is not valid gzip: {error}.") from error


def check_outline(data: bytes) -> None:
    """Refuse a large body whose brackets and commas show it to be past a limit.

    Parsing it could take twenty times its size in memory. Validation finds whatever this lets through.
    """
    if len(data) <= _CHEAP_TO_PARSE_BYTES:
        return
    if not json.detect_encoding(data).startswith("utf-8"):
        raise RefusalError(400, "A body this large must be UTF-8.")
    depth = commas = containers = 0
    in_top_list, in_flat_list = _RunLengths(), _RunLengths()
    for outline in _outline(data):
        codes = np.frombuffer(outline, np.uint8)
        steps, is_comma = _STEP_IN_DEPTH[codes], codes == ord(",")
        depths = depth + np.cumsum(steps, dtype=np.int32)
        depth = int(depths[-1])
        commas += int(is_comma.sum())
        containers += int((steps > 0).sum())
        top = (depths < 2) | (is_comma & (depths == 2))
        for what, found, limit in (
            ("levels of nesting", depths.max(), limits.NESTING),
            ("results, or entries of another list", in_top_list.longest(depths[top] == 2) + 1, limits.RESULTS),
            ("samples in a result, or entries of another list", in_flat_list.longest(is_comma) + 1, limits.SAMPLES),
            ("lists and maps", containers, limits.CONTAINERS),
            ("values", commas + 1, limits.VALUES),
        ):
            if found > limit:
                raise RefusalError(413, f"The body has more than {limit:,} {what}.")


class _RunLengths:
    """Measures stretches of consecutive true flags, which may go on from one piece into the next."""

    def __init__(self) -> None:
        self._open = 0

    def longest(self, flags: NDArray[np.bool_]) -> int:
        lengths = np.diff(np.flatnonzero(~flags), prepend=-1 - self._open, append=len(flags)) - 1
        self._open = int(lengths[-1])
        return int(lengths.max())


def _outline(data: bytes) -> Iterator[bytes]:
    """The brackets and commas outside strings, piece by piece."""
    open_string = open_escape = b""
    string_bytes = 0
    for start in range(0, len(data), _OUTLINE_PIECE_BYTES):
        piece = open_escape + data[start : start + _OUTLINE_PIECE_BYTES]
        if b"\\" in piece:  # far quicker than the search for two bytes
            piece = piece.replace(b"\\\\", b"").replace(b'\\"', b"")
        open_escape = b"\\" if piece.endswith(b"\\") else b""
        string_bytes = string_bytes + _OUTLINE_PIECE_BYTES if open_string and b'"' not in piece else 0
        if string_bytes > _LONGEST_STRING_BYTES:
            raise RefusalError(413, f"The body has more than {limits.TEXT_LENGTH:,} characters in a string.")
        syntax = (open_string + piece.translate(None, _NO_SYNTAX)).replace(b'""', b"")
        outline, open_string, _ = _STRING.sub(b"", syntax).partition(b'"')
        if outline:
            yield outline
