"""Shows how far a run has come: a bar on a terminal, and an occasional line in a log."""

from __future__ import annotations

import sys
import time

from rich import progress as bars
from rich.console import Console

from kernelgauge_cli.terminal import note, printable
from kernelgauge_runners.api.run import Progress

_SECONDS_BETWEEN_LINES = 15


class ProgressDisplay:
    """A run's progress, shown from the first update until `close`."""

    def __init__(self) -> None:
        self._bar: bars.Progress | None = None
        self._started = self._last_line = 0.0

    def update(self, progress: Progress) -> None:
        if self._bar is not None or sys.stderr.isatty():
            self._update_bar(progress)
        else:
            self._log(progress)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None

    def _update_bar(self, progress: Progress) -> None:
        if self._bar is None:
            self._bar = _new_bar()
            self._bar.add_task("starting", total=progress.total, failed="")
            self._bar.start()
        self._bar.update(
            self._bar.task_ids[0],
            description=progress.benchmark and printable(progress.benchmark),
            completed=progress.done,
            failed=f"{progress.failed} failed" if progress.failed else "",
        )

    def _log(self, progress: Progress) -> None:
        now = time.monotonic()
        if not progress.done:
            self._started = self._last_line = now
        elif now - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = now
            done = f"{progress.done:,} of {progress.total:,} cells after {now - self._started:.0f} s"
            failed = f", {progress.failed:,} failed" if progress.failed else ""
            note(f"{done}{failed}; at {progress.benchmark}")


def _new_bar() -> bars.Progress:
    return bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TextColumn("{task.fields[failed]}", style="red"),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    )
