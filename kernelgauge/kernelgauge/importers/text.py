"""Turns a file into plain lines, without what an editor, a terminal or a CI system added to the program's output."""

from __future__ import annotations

import gzip
import math
import re
import unicodedata
import zlib

from charset_normalizer import from_bytes

from kernelgauge.errors import UserError

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_ESCAPES = re.compile(r"(?:\x1b|␛)(?:\[[0-?]*[ -/]*[@-~]|[\]_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([AB0])")
_INVISIBLE = re.compile("[\0\ufeff\u200b]")
_ODD_SPACES = re.compile("[\u00a0\u2007\u2009\u202f]")
_FENCE = re.compile(r"^```\w*[ \t]*$", re.MULTILINE)

_CLOCK = r"(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_PREFIX = re.compile(
    rf"""(?:\ ?(?:
        [^\t]*\t[^\t]*\t{_CLOCK}                # gh run view --log
        | {_CLOCK}(?:\ [0-9a-f]{{2}}[OE]\+?)?   # GitHub Actions, Jenkins; GitLab adds the stream
        | \[(?:{_CLOCK}|\w{{3}}\ \d\d\ {_CLOCK})[^\]]*\]:?
        | \w{{3}}\ [\d ]\d\ {_CLOCK}            # ts
        | \#\d+\ \d+\.\d+                       # docker build
        | \([\w ]+\ pid=\d+\)                   # Ray's and vLLM's workers
        | \[(?:rank|default)\d+\]:              # torchrun
    ))+""",
    re.VERBOSE,
)


def decode(content: bytes) -> str:
    """Decode a file to text with Unix line ends, and without byte-order marks, colour codes and code fences."""
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.decompress(content)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise UserError("it is a damaged gzip file.") from None
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError("it is a workbook or an archive; save the sheet as CSV, or unpack it.")
    # A log's escapes and bars look like garbage, so there is no threshold. Windows-1252 would misread short UTF-8.
    readings = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    if (text := min(readings, key=lambda one: one.encoding == "cp1252", default=None)) is None:
        raise UserError("it is not text in UTF-8, UTF-16 or Windows-1252.")
    return _FENCE.sub("", _plain(re.sub(r"\r+\n?", "\n", str(text))))


def clean_name(text: str) -> str:
    """Clean a name from JSON as `decode` cleans text, since JSON's escapes hide such characters from it."""
    return _plain(text).strip()


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", _ODD_SPACES.sub(" ", _INVISIBLE.sub("", _ESCAPES.sub("", text))))


def log_lines(text: str) -> list[str]:
    """A space after the prefix stays, since torchrun writes none and a table's header may begin with one."""
    return [
        line[match.end() :].rstrip() if (match := _PREFIX.match(line)) else line.rstrip() for line in text.split("\n")
    ]


def is_log(text: str) -> bool:
    """Whether every line has a prefix. A CSV file may begin its rows with a time, but not its header."""
    lines = [line for line in text.split("\n", 50)[:50] if line.strip()]
    return all(_PREFIX.match(line) for line in lines)
