"""The lines of a log as the program printed them, without what the CI system or the launcher put before each."""

from __future__ import annotations

import re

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


def log_lines(text: str) -> list[str]:
    """A space after the prefix stays, since torchrun writes none and a table's header may begin with one."""
    return [
        line[match.end() :].rstrip() if (match := _PREFIX.match(line)) else line.rstrip() for line in text.split("\n")
    ]


def is_log(text: str) -> bool:
    """Whether every line has a prefix. A CSV file may begin its rows with a time, but not its header."""
    lines = [line for line in text.split("\n", 50)[:50] if line.strip()]
    return all(_PREFIX.match(line) for line in lines)
