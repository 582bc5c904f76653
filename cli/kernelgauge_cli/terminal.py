"""Notes, tables and the standard streams. Text from users and servers stays text: no markup, no control characters."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from typing import TYPE_CHECKING, Any, TextIO

from kernelgauge.redaction import redact

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.text import Text

_UNLIMITED = 1_000_000  # a terminal folds a long line, which is better than a number cut short


def printable(text: str) -> str:
    """One line, with anything that a terminal would act on written as an escape."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def styled(text: str, style: str = "") -> Text:
    from rich.text import Text

    return Text.assemble((printable(text), style))


def note(message: str) -> None:
    """Tell the user something on standard error, apart from the command's output."""
    with suppress(OSError):  # a closed pipe or terminal must not cost a run
        print(printable(redact(message)), file=sys.stderr, flush=True)


def print_table(
    header: Sequence[str],
    rows: Iterable[Sequence[str | Text]],
    numbers: Collection[str] = (),
    file: TextIO | None = None,
) -> None:
    """One line for each row, whatever the terminal's width. The columns named in `numbers` are aligned right."""
    from rich.rule import Rule
    from rich.table import Table

    table = Table(box=None, show_header=False, padding=(0, 2, 0, 0), pad_edge=False)
    for name in header:
        table.add_column(justify="right" if name in numbers else "left", no_wrap=True)
    if any(header):
        table.add_row(*map(styled, header))
        table.add_row(*(Rule(characters="-", style="dim") for _ in header))
    for row in rows:
        table.add_row(*(styled(cell) if isinstance(cell, str) else cell for cell in row))
    print_rich(table, file)


def print_rich(renderable: RenderableType, file: TextIO | None = None) -> None:
    """Print with colours if the file is a terminal, and without Rich's padding at the ends of lines."""
    from rich.console import Console

    console = Console(file=file, width=_UNLIMITED, height=_UNLIMITED, highlight=False)
    with console.capture() as captured:
        console.print(renderable)
    print(*(line.rstrip() for line in captured.get().splitlines()), sep="\n", file=file, flush=True)


@contextmanager
def output_to_stderr() -> Iterator[TextIO]:
    """Send what users' code prints, from C and child processes too, to standard error. Yields the real output."""
    sys.stdout.flush()
    real_output = open(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace")  # noqa: PTH123, SIM115
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield real_output
    finally:
        with suppress(OSError):  # standard error may be a closed pipe
            sys.stdout.flush()
        os.dup2(real_output.fileno(), 1)
        with suppress(OSError):  # whoever wrote to it has flushed it, and has met the error already
            real_output.close()


def ignoring_errors(stream: TextIO) -> TextIO:
    """The same stream, but a closed pipe or terminal costs only the text, and neither the run nor its exit code."""
    with suppress(OSError):
        stream.flush()
    file = io.BufferedWriter(_LossyFile(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(file, stream.encoding, "backslashreplace", line_buffering=True)


class _LossyFile(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)
