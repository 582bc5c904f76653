"""Shows how far a run has come: a bar on a terminal, an occasional line in a log."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from kernelgauge.cells import Cell
from kernelgauge.document import FAILED_STATUSES, Result
from kernelgauge_cli.terminal import note, printable

SECONDS_BETWEEN_LINES = 15

OnCell = Callable[[Cell, list[Result]], None]


class _Tally:
    def __init__(self) -> None:
        self._failed_by_cell: dict[Cell, bool] = {}  # a cell that is measured again counts once
        self.failed = 0

    def add(self, cell: Cell, results: list[Result]) -> None:
        failed = any(result.status in FAILED_STATUSES for result in results)
        self.failed += failed - self._failed_by_cell.get(cell, False)
        self._failed_by_cell[cell] = failed

    @property
    def done(self) -> int:
        return len(self._failed_by_cell)


@contextmanager
def show_progress(total: int) -> Iterator[OnCell]:
    """Yields the function to call as each cell is done."""
    tally = _Tally()
    if not sys.stderr.isatty():
        yield _log_lines(tally, total)
        return
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[failed]}", style="red"),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    ) as progress:
        task = progress.add_task("starting", total=total, failed="")

        def advance(cell: Cell, results: list[Result]) -> None:
            tally.add(cell, results)
            failed = f"{tally.failed} failed" if tally.failed else ""
            progress.update(task, description=printable(cell.benchmark), completed=tally.done, failed=failed)

        yield advance


def _log_lines(tally: _Tally, total: int) -> OnCell:
    started = last_line = time.monotonic()

    def advance(cell: Cell, results: list[Result]) -> None:
        nonlocal last_line
        tally.add(cell, results)
        if (now := time.monotonic()) - last_line >= SECONDS_BETWEEN_LINES:
            last_line = now
            failed = f", {tally.failed:,} failed" if tally.failed else ""
            note(f"{tally.done:,} of {total:,} cells after {now - started:.0f} s{failed}; at {cell.benchmark}")

    return advance
