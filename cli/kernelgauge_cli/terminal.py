"""Prints text that came from users and servers as text: no markup, and no control characters."""

from __future__ import annotations

import sys


def printable(text: str) -> str:
    """One line, with anything that a terminal would act on written as an escape."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def note(message: str) -> None:
    """Tell the person something, apart from the command's output."""
    print(printable(message), file=sys.stderr, flush=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
