"""Follows one job's journal, and works out what became of each cell and each script."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from kernelgauge.cells import Cell
from kernelgauge.compare.outcomes import is_crash
from kernelgauge.document import FAILED_STATUSES
from kernelgauge.errors import UserError
from kernelgauge.units import parse_unit
from kernelgauge_runners.capture.evidence import Evidence
from kernelgauge_runners.capture.inside.params import as_name
from kernelgauge_runners.capture.journal import Began, Ended, Event, Exited, LeftOut, Note, Outcome, Platform
from kernelgauge_runners.capture.options import CaptureOptions, Job
from kernelgauge_runners.capture.results import Author, Entry, read_result, unit_of
from kernelgauge_runners.measuring.failures import without_timing
from kernelgauge_runners.measuring.worker_handle import _fate as fate

_LONGEST_SOURCE = 255  # bytes: a source is tried as a file's name first


@dataclass
class Findings:
    """Of all jobs."""

    note: Callable[[str], None]
    evidence: Evidence = field(default_factory=Evidence)
    entries: list[Entry] = field(default_factory=list)
    problems: dict[str, None] = field(default_factory=dict)
    without_cells: list[str] = field(default_factory=list)
    axes: set[str] = field(default_factory=set)
    has_filtered: bool = False
    quick: bool = False


class JobMonitor:
    def __init__(self, job: Job, pid: int, options: CaptureOptions, findings: Findings) -> None:
        self._job = job
        self._pid = pid
        self._options = options
        self._findings = findings
        self._open: dict[tuple[int, float], Began] = {}
        self._entries: list[tuple[float, Entry]] = []
        self._productive: set[int] = set()
        self._exits: list[Exited] = []

    def take(self, events: list[Event]) -> None:
        evidence = self._findings.evidence
        for event in events:
            if isinstance(event, Platform):
                evidence.learn(event)
        evidence.look()  # after the events were read, so that it covers every cell that has ended in them
        for event in events:
            if isinstance(event, Began):
                self._open[event.pid, event.at] = event
                self._meet(event.pid, event.params)
            elif isinstance(event, Ended):
                self._close(event.pid, event.at, event.outcome)
            elif isinstance(event, LeftOut):
                self._findings.has_filtered = True
                self._meet(event.pid, event.axes)
            elif isinstance(event, Exited):
                self._exits.append(event)
            elif isinstance(event, Note):
                self._findings.note(event.text)

    def overdue(self, moment: float) -> list[Began]:
        return [one for one in self._open.values() if moment - one.at > self._options.cell_timeout]

    def time_out(self, began: Began) -> None:
        self._close(began.pid, began.at, Outcome("timeout", f"No answer within {self._options.cell_timeout:g} s."))

    def lose(self, began: Began, ending: str = "died") -> None:
        self._close(began.pid, began.at, Outcome("error", f"The process {ending}."))

    def finish(self, code: int | None) -> None:
        """Without a code the job was interrupted, and nothing is to blame."""
        if code is not None:
            for began in list(self._open.values()):
                self.lose(began, fate(code)) if began.pid == self._pid else self.lose(began)
            self._judge_scripts(code)
        self._findings.entries += [entry for _, entry in sorted(self._entries, key=lambda timed: timed[0])]

    def _meet(self, pid: int, axes: Iterable[str]) -> None:
        self._productive.add(pid)
        self._findings.axes.update(axes)

    def _close(self, pid: int, at: float, outcome: Outcome | None) -> None:
        began, findings = self._open.pop((pid, at), None), self._findings
        if began is None or outcome is None:
            return
        try:
            if model := findings.evidence.other_model(pid):
                raise UserError(f"{began.benchmark} ran on another GPU model, {model}; capture it by itself.")
            result = read_result(began, outcome, self._options)
        except UserError as error:
            findings.problems[str(error)] = None
            return
        if result.status in ("ok", "timeout") or "out of memory" in (result.message or ""):
            result.tainted = findings.evidence.trouble_since(pid, at) or result.tainted
        findings.quick |= began.quick
        dimension = parse_unit(unit_of(began, self._options) or "").dimension
        metric = result.metric or outcome.metric or (dimension.metric if dimension else "value")
        author = Author(began.file, began.function, began.ordinal)
        # With a source, a test without params that fails would be taken for its whole script.
        source = None if is_crash(result.cell, result.status) else self._source(began.script)
        self._entries.append((at, Entry(result, author, metric, source)))

    def _judge_scripts(self, code: int) -> None:
        """A failure outside any cell is stored as a cell that is named after the script."""
        last_exits = {one.script: one for one in self._exits}  # a suite runner may try a script again
        for one in last_exits.values():
            if one.error:
                source = self._source(one.script if one.repeatable else None)
                self._fail(one.script, source, f"{self._shown(one.script)} ended with {one.error}")
        if code and not self._has_explained_exit():
            own = next((one.script for one in self._exits if one.pid == self._pid and one.repeatable), None)
            self._fail(self._job.words[0], self._source(own), f"{self._job} {fate(code)}.")
        if not self._productive:
            if code == 0:
                self._findings.without_cells.append(str(self._job))
            return
        busy = self._productive | {self._pid} | {one.parent for one in self._exits}
        scripts = {one.script for one in self._exits if one.pid in busy or one.error}
        self._findings.without_cells += [self._shown(script) for script in last_exits if script not in scripts]

    def _has_explained_exit(self) -> bool:
        return any(entry.result.status in FAILED_STATUSES for _, entry in self._entries)

    def _fail(self, script: str, source: str | None, message: str) -> None:
        result = without_timing(Cell(as_name(Path(script).stem or script), {}, ""), "error", message)
        self._entries.append((time.monotonic(), Entry(result, Author(script), None, source)))

    def _source(self, script: str | None) -> str | None:
        """The job, or the `script` within it that would do the same alone."""
        job = self._job
        if job.is_script:
            job = Job((self._shown(job.words[0]), *job.words[1:]))
        source = self._shown(script) if script and not (job.is_script and len(job.words) == 1) else str(job)
        return source if source.isprintable() and len(source.encode()) <= _LONGEST_SOURCE else None

    def _shown(self, script: str) -> str:
        folder = (self._options.directory or Path.cwd()).resolve()
        path = Path(os.path.normpath(folder / script))
        return str(path.relative_to(folder) if path.is_relative_to(folder) else path)
