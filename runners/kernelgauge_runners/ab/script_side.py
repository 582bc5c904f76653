"""A side that captures scripts. After the first round it runs only the scripts and cells that are still wanted."""

from __future__ import annotations

import os
import shlex
import sys
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from kernelgauge.compare.outcomes import is_crash
from kernelgauge.compare.paired import FINISHED
from kernelgauge.document.cells import Cell, filter_terms
from kernelgauge.document.schema import FAILED_STATUSES, Device, Result
from kernelgauge.errors import UserError
from kernelgauge.redaction import redacted_tail
from kernelgauge.text import short_sha
from kernelgauge_runners.ab.checkouts import Checkout
from kernelgauge_runners.ab.workload import LoadError, Workload, place_file, working_folder
from kernelgauge_runners.capture.options import Capture, Job
from kernelgauge_runners.capture.supervisor import capture, check_job
from kernelgauge_runners.interruption import Interruption
from kernelgauge_runners.measuring.failures import result_of
from kernelgauge_runners.measuring.options import Measurement

_MOST_FILTERED_CELLS = 500  # beyond this, matching each cell against the filter costs more than it saves
_SHOWN_CHARACTERS = 2_000


class ScriptSide:
    """The `Side` of a workload with scripts."""

    def __init__(
        self, name: str, checkout: Checkout, workload: Workload, note: Callable[[str], None], stop: Interruption
    ) -> None:
        self.checkout = checkout
        self.sources: Mapping[str, str] = {}
        self.name = name
        self._workload = workload
        self._note = note
        self._stop = stop
        self._jobs = list(dict.fromkeys(_job(script, checkout, workload, note) for script in workload.scripts))
        self._crash_cells = {Cell(Path(job.words[0]).stem, {}, "") for job in self._jobs}  # how a capture stores them
        self._is_crashing = False
        self._can_narrow = True
        self._options = replace(
            workload.capturing,
            python=checkout.python,
            directory=working_folder(checkout, workload),
            variables=checkout.variables,
            sweep="quick" if workload.quick else workload.capturing.sweep,
            cell_filter=workload.cell_filter,
            hooks={name: place_file(file, checkout, workload, note) for name, file in workload.capturing.hooks.items()},
        )
        try:
            for job in self._jobs:
                check_job(job, self._options)
        except UserError as error:
            raise LoadError(f"At the {name} ({short_sha(checkout.sha)}): {error}") from None
        self._device: Device | None = None
        self._noted: set[str] = set()

    def start(self, rounds_done: int) -> None:
        """Do nothing, since a script starts afresh each time."""

    def wait(self) -> None:
        self._stop.check()

    def measure(self, cells: Collection[Cell] | None = None) -> Measurement:
        wanted = self._workload.cells if cells is None else cells
        captured = self._capture_for(wanted)
        # Retried at once, because the cells that a crash loses would look removed, and no later round asks for them.
        if self._workload.repeats_crashed and _has_crashed(captured) and not self._is_crashing:
            self._note_once(f"A script crashed at the {self.name}, so it runs again.")
            captured = self._capture_for(wanted)
        self._is_crashing = _has_crashed(captured)
        self.checkout.guard.check(self.name)
        found = captured.measurement
        if captured.problems and not found.results and wanted is None:
            raise LoadError(f"At the {self.name} ({short_sha(self.checkout.sha)}): {captured.problems[0]}")
        for problem in captured.problems if wanted is None else ():
            self._note_once(problem)
        self._device = self._device or found.device
        self.sources = {**captured.sources, **self.sources}
        kept = None if wanted is None else {*wanted, *self._crash_cells}
        results = [result for result in found.results if kept is None or result.cell in kept]
        return replace(found, device=self._device, results=[*results, *self._clean_ends(captured)])

    def call_once(self, cells: Collection[Cell], wrapper: Sequence[str]) -> None:
        usual = self._options
        self._options = replace(usual, wrapper=tuple(wrapper), retime=False)  # two profilers cannot share a process
        try:
            self._capture_for(cells)
        finally:
            self._options = usual

    def close(self) -> None:
        """Do nothing, since no process outlives a capture."""

    def _clean_ends(self, captured: Capture) -> list[Result]:
        """Return a result for each script that ran to its end, if the workload asks about that script's crash."""
        asked = () if captured.problems else self._crash_cells.intersection(self._workload.cells or ())
        present = {result.cell for result in captured.measurement.results}
        ended = {"metric": FINISHED, "value": 1.0, "unit": "runs", "better": "higher"}
        return [result_of(cell, **ended) for cell in asked if cell not in present]

    def _capture_for(self, cells: Collection[Cell] | None) -> Capture:
        if cells and self._can_narrow and self._crash_cells.isdisjoint(cells) and (few := self._capture_only(cells)):
            return few
        return self._capture(self._jobs, self._options.cell_filter)

    def _capture_only(self, cells: Collection[Cell]) -> Capture | None:
        """Capture only these cells, or return None if that loses some.

        Reports that share a name get their distinct names, with a `.` or `#`, only when they are captured together.
        """
        jobs, expression = self._jobs, self._options.cell_filter
        needed = {line for cell in cells for line in self.sources.get(cell.benchmark, "").split("\n")}
        if needed <= {str(job) for job in jobs}:
            jobs = [job for job in jobs if str(job) in needed]
        if narrow := _filter_for(list(cells)):
            expression = f"({expression}) and ({narrow})" if expression else narrow
        captured = self._capture(jobs, expression)
        lost = set(cells) - {result.cell for result in captured.measurement.results}
        self._can_narrow = not any(sign in cell.benchmark for cell in lost for sign in ".#")
        return captured if self._can_narrow else None

    def _capture(self, jobs: Sequence[Job], expression: str | None) -> Capture:
        with tempfile.TemporaryFile() as output:
            target = self._options.output or output.fileno()  # unless it is wanted, it shows only after a failure
            options = replace(self._options, cell_filter=expression, output=target, probes=not self._device)
            captured = capture(jobs, options, self._note_once)
            failed = any(result.status in FAILED_STATUSES for result in captured.measurement.results)
            if (failed or not captured.measurement.results) and not self._device:
                sys.stderr.write(redacted_tail(output, _SHOWN_CHARACTERS))
        self._stop.check()
        return captured

    def _note_once(self, sentence: str) -> None:
        if sentence not in self._noted:
            self._noted.add(sentence)
            self._note(sentence)


def _has_crashed(captured: Capture) -> bool:
    """Whether any script has failed outside its cells."""
    return any(is_crash(one.cell, one.status) for one in captured.measurement.results)


def _job(text: str, checkout: Checkout, workload: Workload, note: Callable[[str], None]) -> Job:
    """Parse a script, with or without arguments, or another command."""
    places = (root / workload.folder / text for root in (checkout.root, checkout.origin))
    try:
        words = [text] if any(map(os.path.isfile, places)) else shlex.split(text) or [text]
    except ValueError as error:
        raise UserError(f"Cannot split {text!r} into words: {str(error).lower()}.") from None
    placed = (place_file(word, checkout, workload, note) if word.endswith(".py") else word for word in words)
    return Job(tuple(placed), is_script=words[0].endswith(".py"))


def _filter_for(cells: Sequence[Cell]) -> str | None:
    """Return a filter that selects these cells. It selects more if the language cannot spell a param."""
    fields = ({**cell.params, "benchmark": cell.benchmark, "provider": cell.provider} for cell in cells)
    terms = [" and ".join(filter_terms(one)) for one in fields]
    return " or ".join(terms) if all(terms) and len(terms) <= _MOST_FILTERED_CELLS else None
