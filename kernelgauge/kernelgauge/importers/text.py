"""Bytes to text, however an editor, a spreadsheet, a shell or a CI system saved them."""

from __future__ import annotations

import codecs
import gzip
import re
import unicodedata
import zlib

from kernelgauge.errors import UserError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16's mark, with which it begins
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_ESCAPES = re.compile(r"(?:\x1b|␛)(?:\[[0-?]*[ -/]*[@-~]|[\]_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([AB0])")
_INVISIBLE = re.compile("[\0\ufeff\u200b]")
_ODD_SPACES = re.compile("[\u00a0\u2007\u2009\u202f]")
_FENCE = re.compile(r"^```\w*[ \t]*$", re.MULTILINE)


def decode(content: bytes) -> str:
    """With Unix line ends, and without byte-order marks, colour codes and Markdown's code fences."""
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.decompress(content)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise UserError("it is a damaged gzip file.") from None
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError("it is a workbook or an archive; save the sheet as CSV, or unpack it.")
    text = re.sub(r"\r+\n?", "\n", _decode_characters(content))
    return _FENCE.sub("", _plain(text))


def clean_name(text: str) -> str:
    """For names out of JSON, whose escapes hide from `decode` what it would remove."""
    return _plain(text).strip()


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", _ODD_SPACES.sub(" ", _INVISIBLE.sub("", _ESCAPES.sub("", text))))


def _decode_characters(content: bytes) -> str:
    encoding = next((encoding for mark, encoding in _MARKS if content.startswith(mark)), None)
    start = content[:200]
    if encoding is None and start.count(0) > len(start) / 3:  # UTF-16 without its mark
        encoding = "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    try:
        return content.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding:
            raise UserError(f"byte {error.start} is not {encoding.upper()} text.") from None
    # Byte by byte, since a UTF-8 log may hold a few stray ones. Excel on Windows writes µ as one such byte.
    return re.sub(
        "[\udc80-\udcff]",
        lambda stray: bytes([ord(stray[0]) - 0xDC00]).decode("cp1252", errors="replace"),
        content.decode(errors="surrogateescape"),
    )
