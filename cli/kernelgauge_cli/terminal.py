"""Prints text that came from users and servers as text: no markup, and no control characters."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress

from kernelgauge.redaction import redact


def printable(text: str) -> str:
    """One line, with anything that a terminal would act on written as an escape."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def note(message: str) -> None:
    """Tell the person something, apart from the command's output."""
    with suppress(OSError):  # a closed pipe or terminal must not cost a run
        print(printable(redact(message)), file=sys.stderr, flush=True)


@contextmanager
def output_to_stderr() -> Iterator[None]:
    """Keep what users' code prints, from C and child processes too, out of the command's own output."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
