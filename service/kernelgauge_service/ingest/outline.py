"""Judges a large JSON body by its brackets and commas, since parsing it could take twenty times its size."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from kernelgauge import limits
from kernelgauge_service.errors import RefusalError

_CHEAP_TO_PARSE_BYTES = 4 * 2**20
_PIECE_BYTES = 2**18
_LONGEST_STRING_BYTES = 12 * limits.TEXT_LENGTH  # a character can be two \u escapes
_NO_SYNTAX = bytes(set(range(256)) - set(b'"[]{},'))
_STRING = re.compile(rb'"[^"]*"')
_STEP_IN_DEPTH = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)


def check_outline(data: bytes) -> None:
    """Refuse a body that is sure to be past a limit. Validation finds the rest, and names the field."""
    if len(data) <= _CHEAP_TO_PARSE_BYTES:
        return
    if not json.detect_encoding(data).startswith("utf-8"):
        raise RefusalError(400, "A body this large must be UTF-8.")
    depth = commas = containers = 0
    in_top_list, in_flat_list = _Runs(), _Runs()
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


class _Runs:
    """Runs of true flags, which may go on from one piece into the next."""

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
    for start in range(0, len(data), _PIECE_BYTES):
        piece = (open_escape + data[start : start + _PIECE_BYTES]).replace(b"\\\\", b"").replace(b'\\"', b"")
        open_escape = b"\\" if piece.endswith(b"\\") else b""
        string_bytes = string_bytes + _PIECE_BYTES if open_string and b'"' not in piece else 0
        if string_bytes > _LONGEST_STRING_BYTES:
            raise RefusalError(413, f"The body has more than {limits.TEXT_LENGTH:,} characters in a string.")
        syntax = (open_string + piece.translate(None, _NO_SYNTAX)).replace(b'""', b"")
        outline, open_string, _ = _STRING.sub(b"", syntax).partition(b'"')
        if outline:
            yield outline
