"""A whole capture: each job in turn, and then what they measured."""

from __future__ import annotations

import functools
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from kernelgauge.errors import UserError
from kernelgauge_runners.capture.following import Findings, Follower
from kernelgauge_runners.capture.journal import Reader
from kernelgauge_runners.capture.launching import check_job, hook_folder, start_job
from kernelgauge_runners.capture.merging import merge
from kernelgauge_runners.capture.options import Capture, CaptureOptions, Job
from kernelgauge_runners.capture.processes import end_tree, process_tree
from kernelgauge_runners.measuring.interruption import Interruption, catching_signals
from kernelgauge_runners.planning.cell_filter import parse_filter

_TICK_SECONDS = 0.1


def capture(jobs: Sequence[Job], options: CaptureOptions, note: Callable[[str], None]) -> Capture:
    """The jobs write to this process's standard output and error. `note` gets sentences for the user."""
    cell_filter = parse_filter(options.cell_filter) if options.cell_filter else None
    for job in jobs:
        check_job(job, options)
    findings = Findings(functools.cache(note))  # each sentence once
    with catching_signals() as stop:
        for job in jobs:
            if not stop.asked:
                note(f"Running {job}")
                _run_job(job, options, findings, stop)
        results, sources = merge(findings.entries, note)
        measurement = findings.evidence.measurement(results, options, stop)

    problems = list(findings.problems)
    if cell_filter and findings.has_filtered and not findings.entries and not problems:
        problems.append(f"The filter {cell_filter.text!r} selects no cell.")
    if cell_filter and (findings.has_filtered or findings.axes) and not measurement.interrupted:
        try:
            cell_filter.check_names(findings.axes)
        except UserError as error:
            problems.append(str(error))
    if findings.without_cells:
        sentence = (
            f"No cells came from {', '.join(findings.without_cells)}; "
            "a script with a timing loop of its own can call kernelgauge.record(...)."
        )
        note(sentence) if results else problems.append(sentence)
    return Capture(measurement, sources, findings.quick or options.sweep == "quick", problems)


def _run_job(job: Job, options: CaptureOptions, findings: Findings, stop: Interruption) -> None:
    with hook_folder(options) as folder:
        reader = Reader(folder)
        try:
            process = start_job(job, folder, options)
        except UserError as error:
            findings.problems[str(error)] = None
            return
        follower = Follower(job, process.pid, options, findings)
        try:
            while process.returncode is None and not stop.asked:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_TICK_SECONDS)
                read_at = time.monotonic()  # cells may end while `take` waits for the card
                follower.take(list(reader.new_events()))
                _end_overdue(follower, process, read_at)
        finally:
            if process.poll() is None:
                end_tree(process.pid)
        code = process.wait()
        follower.take(list(reader.new_events()))
        follower.finish(None if stop.asked else code)


def _end_overdue(follower: Follower, process: subprocess.Popen[bytes], moment: float) -> None:
    """Only the process that hangs, so that a suite runner can go on with its next script."""
    for began in follower.overdue(moment):
        if process.returncode is not None:
            return
        if began.pid in process_tree(process.pid):
            follower.time_out(began)
            end_tree(began.pid)
        else:
            follower.lose(began)
