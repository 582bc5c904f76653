"""Runs unmodified benchmark scripts, and makes a run of what they measure."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from kernelgauge.document import limits
from kernelgauge.document.schema import RunDocument
from kernelgauge.document.units import Better
from kernelgauge.errors import UserError
from kernelgauge_runners.api import Note, PartialResultError, ignore
from kernelgauge_runners.api.run import choose_cell_timeout, report_and_send
from kernelgauge_runners.capture import supervisor
from kernelgauge_runners.capture.noise import advise_retiming
from kernelgauge_runners.capture.options import Capture, CaptureOptions, Job
from kernelgauge_runners.context.changes import Candidate, find_unaffected
from kernelgauge_runners.context.rewritten_files import RewrittenFiles
from kernelgauge_runners.context.run_context import Overrides, detect_context
from kernelgauge_runners.context.settings import load_settings
from kernelgauge_runners.delivery.destination import Access, find_destination
from kernelgauge_runners.delivery.results import Delivery, Output
from kernelgauge_runners.delivery.spool import Spool
from kernelgauge_runners.evidence.cpu import describe_cpu
from kernelgauge_runners.interruption import catching_signals
from kernelgauge_runners.measuring.options import Measurement, MeasureOptions
from kernelgauge_runners.measuring.session import measure


def capture_scripts(
    scripts: Sequence[str] = (),
    *,
    command: Sequence[str] = (),
    sweep: Literal["quick", "full"] | None = None,
    changed: bool = False,
    cell_filter: str | None = None,
    retime: bool = False,
    dry_run: bool = False,
    cell_timeout: float | None = None,
    unit: str | None = None,
    better: Better | None = None,
    overrides: Overrides | None = None,
    output: Output | None = None,
    server: str | None = None,
    project: str | None = None,
    token: str | None = None,
    spool: str | Path | None = None,
    note: Note = ignore,
    on_measured: Callable[[RunDocument], None] = ignore,
) -> RunDocument:
    """Capture `scripts`, or one `command` that starts them, and deliver the run as `run_suites` does.

    The scripts print to this process's standard output and error. If results are missing or were not delivered,
    PartialResultError has the document. A `dry_run` neither writes nor sends it.
    """
    settings = load_settings()
    jobs = _jobs(scripts, command, settings.scripts)
    check_unit(unit)
    options = CaptureOptions(
        sweep=sweep,
        cell_filter=cell_filter,
        retime=retime or settings.retime,
        unit=unit,
        better=better,
        cell_timeout=choose_cell_timeout(cell_timeout, settings),
        packages=tuple(settings.packages),
        hooks=settings.hooks,
        probes=not dry_run,
    )
    context = detect_context(overrides)
    rewritten, delivery = RewrittenFiles(), None
    if not dry_run:
        destination = find_destination(Access.of(server, project, token), settings, context.repository_name)
        delivery = Delivery(destination, Spool.at(spool, settings.spool), output, note)

    candidates = [Candidate(str(job)[: limits.NAME_LENGTH], shlex.join(job.words)) for job in jobs]
    unaffected = find_unaffected(candidates, context, settings, note) if changed else []
    jobs = [job for job, candidate in zip(jobs, candidates, strict=True) if candidate.name not in unaffected]
    note(f"Capturing {context.describe()}.")
    document = None
    with catching_signals():  # a second Ctrl-C must wait until the results are on disk
        captured = supervisor.capture(jobs, options, note) if jobs else _capture_nothing(options)
        if rewritten.settle() and (again := detect_context(overrides)).commit.sha == context.commit.sha:
            context = again
            if not context.commit.dirty:
                note("The uncommitted changes were only the scripts' own results, so the run counts as clean.")
        if captured.measurement.results or not jobs:
            note(f"Measured on {captured.measurement.device.model}.")
            origin = {"command": "capture", "sources": captured.sources, "quick": captured.quick}
            document = context.document(origin=origin | {"unaffected": unaffected}, **vars(captured.measurement))
            if delivery:
                delivery.save(document)

    problems = [*captured.problems, *(["The capture was interrupted."] if captured.measurement.interrupted else [])]
    for problem in problems[:-1]:
        note(problem)
    if document is None:
        raise UserError(problems[-1] if problems else "No script finished a cell.")
    if delivery:
        report_and_send(document, delivery, on_measured)
    else:
        on_measured(document)
        note("This was a dry run: nothing was stored.")
    advise_retiming(document.results, note)
    if problems:
        raise PartialResultError(problems[-1], document)
    return document


def _capture_nothing(options: CaptureOptions) -> Capture:
    """An empty capture on this host's device, for whose run the gate is waiting."""
    if find_spec("torch"):
        return Capture(measure([], MeasureOptions(packages=options.packages), lambda *_: None), {}, False, [])
    return Capture(Measurement(describe_cpu(), {}, [], None, [], False), {}, False, [])


def check_unit(unit: str | None) -> None:
    if unit is not None and not (unit.strip() and unit.isprintable()):
        raise UserError("--unit needs a unit, such as us or GB/s.")


def _jobs(scripts: Sequence[str], command: Sequence[str], configured: Sequence[str]) -> list[Job]:
    if scripts and command:
        raise UserError("Name scripts or a command, not both; for a script's own arguments, write -- SCRIPT ARGUMENTS.")
    if command:
        return [Job(tuple(command), is_script=command[0].endswith(".py"))]
    if not (scripts or configured):
        raise UserError("Name the scripts to capture, or after -- a command that starts them.")
    jobs = []
    for text in scripts or configured:
        try:
            words = [text] if os.path.exists(text) else shlex.split(text) or [text]  # noqa: PTH110 - Path can raise
        except ValueError as error:
            raise UserError(f"Cannot split {text!r} into words: {str(error).lower()}.") from None
        # A program beside other arguments, as in `capture python bench.py`, lacks its `--`.
        is_program = bool(shutil.which(words[0])) and (len(words) > 1 or len(scripts) <= 1)
        jobs.append(Job(tuple(words), is_script=words[0].endswith(".py") or not is_program))
    return list(dict.fromkeys(jobs))
