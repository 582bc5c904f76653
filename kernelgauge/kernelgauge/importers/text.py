"""Turns a file into plain lines, without what an editor, a terminal or a CI system added to the program's output."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

import ftfy

from kernelgauge.document.sizes import unpack
from kernelgauge.errors import UserError
from kernelgauge.terminal_text import without_escapes

# The signs of units and numbers, as they stand in UTF-8 that Excel or another program took for Windows-1252.
_SIGNS = {sign.encode().decode("cp1252"): sign for sign in "µμ±\u00a0\u202f\ufeff"}
_MISSPELLED_SIGN = re.compile("|".join(_SIGNS))
_UNMARKED_UTF_16 = re.compile(rb"(?s)(?![\xfe\xff]{2})(?=.{0,200}?\0[ -~]\0[\n\r -~]\0).*?[^\0]{2}")
_GARBLED = re.compile(rb"[\xc2-\xf4][\x80-\xbf]|[\x80-\xff]{3}|[\xc2-\xc3](?: |$)|[\xfe\xff]{2}")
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
_SCRIPT = re.compile(r"\bpython[\d.]*\s(?:.*[\s/])?(\w+)\.py\b|\bpython[\d.]*\s+-m\s+[\w.]*\.(\w+)")
_LONGEST_COMMAND = 2_000
_STAMP = re.compile(
    r"""(?:^|[-_. ])(?:
        20[2-9]\d([-_.]?)[01]\d\1[0-3]\d(?:[-_T ]?\d\d(?:[-_:.]?\d\d){1,2}Z?)?
        | (?:(?<=slurm.)|(?<=\bjob.)|(?<=\brun.)|(?<=\bbuild.))\d{3,}
        | (?P<hash>(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{7,40})
    )(?=$|[-_. ])""",
    re.VERBOSE,
)


def decode(content: bytes) -> tuple[str, str]:
    """A file's text, with Unix line ends and without colour codes and code fences, and the encoding it was read in."""
    content = unpack(content)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError("it is a workbook or an archive; save the sheet as CSV, or unpack it.")
    if _UNMARKED_UTF_16.match(content):
        raise UserError("it is UTF-16 without a byte-order mark, and not all Latin; save it as UTF-8.")
    try:
        text, encoding = ftfy.guess_bytes(content)
    except UnicodeDecodeError as error:
        raise UserError(f"it begins as UTF-16, but byte {error.start} is not.") from None
    text = _plain(re.sub(r"\r+\n?", "\n", text) if "\r" in text else text)
    return _FENCE.sub("", text) if "```" in text else text, encoding


def check_spelling(names: Iterable[str], encoding: str) -> None:
    """Refuse a name that a wrong encoding has garbled, since it would start a series of its own.

    In a Western name, three accented letters never stand in a row, nor does one come before a symbol.
    """
    if encoding.startswith("utf"):
        return
    for name in names:
        if not name.isascii() and _GARBLED.search(name.encode(encoding, errors="replace")):
            raise UserError(
                f"the name {name!r} is garbled, as the file has stray bytes or is in another encoding than UTF-8, "
                "UTF-16 or Windows-1252; save it as UTF-8. `iconv -c -f utf-8 -t utf-8` drops stray bytes."
            )


def clean_name(text: str) -> str:
    """Clean a name from JSON as `decode` cleans text, since JSON's escapes hide such characters from it."""
    return _plain(text).strip()


def storable(text: str | None, length: int) -> str | None:
    """As much of a text from JSON as a field of a run document can hold."""
    return clean_name(text or "").encode(errors="replace").decode()[:length] or None


def _plain(text: str) -> str:
    if text.isascii() and "\x1b" not in text and "\0" not in text:
        return text
    text = _MISSPELLED_SIGN.sub(lambda found: _SIGNS[found[0]], text)
    return unicodedata.normalize("NFC", _ODD_SPACES.sub(" ", _INVISIBLE.sub("", without_escapes(text))))


def log_lines(text: str) -> list[str]:
    """A space after the prefix stays, since torchrun writes none and a table's header may begin with one."""
    return [
        line[match.end() :].rstrip() if (match := _PREFIX.match(line)) else line.rstrip() for line in text.split("\n")
    ]


def is_log(text: str) -> bool:
    """Whether every line has a prefix. A CSV file may begin its rows with a time, but not its header."""
    lines = [line for line in text.split("\n", 50)[:50] if line.strip()]
    return all(_PREFIX.match(line) for line in lines)


def script_name(line: str) -> str | None:
    """The Python script that a line of a log runs."""
    match = _SCRIPT.search(line[:_LONGEST_COMMAND]) if "python" in line else None
    return match and (match[1] or match[2])


def without_stamps(name: str) -> str:
    """A file's name without a date, a job's number or a hash. `bf16f32` and `fa3d128` are no hashes."""

    def is_chosen(digits: str) -> bool:
        numbers = [int(number) for number in re.findall(r"\d\d+", digits)]
        return bool(numbers) and all(number % 16 == 0 for number in numbers)

    rest = _STAMP.sub(lambda found: found[0] if is_chosen(found["hash"] or "") else "", name)
    return rest if rest == name else rest.lstrip("-_. ")


def is_rule(line: str, character: str) -> bool:
    return character in line and not line.strip().strip(character)
