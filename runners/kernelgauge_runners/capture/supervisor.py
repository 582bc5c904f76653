"""A whole capture: each job in turn, and then what they measured."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import kernelgauge
import kernelgauge_runners
from kernelgauge.errors import UserError
from kernelgauge_runners.capture.journal import FOLDER_VARIABLE, Instructions, Reader
from kernelgauge_runners.capture.monitor import Findings, JobMonitor
from kernelgauge_runners.capture.options import Capture, CaptureOptions, Job
from kernelgauge_runners.capture.results import merge
from kernelgauge_runners.interruption import Interruption, catching_signals
from kernelgauge_runners.planning.cell_filter import parse_filter
from kernelgauge_runners.processes import end_tree, process_tree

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
        follower = JobMonitor(job, process.pid, options, findings)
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


def _end_overdue(follower: JobMonitor, process: subprocess.Popen[bytes], moment: float) -> None:
    """Only the process that hangs, so that a suite runner can go on with its next script."""
    for began in follower.overdue(moment):
        if process.returncode is not None:
            return
        if began.pid in process_tree(process.pid):
            follower.time_out(began)
            end_tree(began.pid)
        else:
            follower.lose(began)


_RUN_SCRIPT = "from kernelgauge_runners.capture.inside.script_main import main; main()"
# SGLang went by the last two before it had a variable of its own, and its older scripts still do.
_CI_VARIABLES = ("SGLANG_IS_IN_CI", "CI", "GITHUB_ACTIONS")


def check_job(job: Job, options: CaptureOptions) -> None:
    """Before any job runs, so that a typo costs no GPU time."""
    name = job.words[0]
    path = (options.directory or Path.cwd()) / name
    if not job.is_script:
        if not shutil.which(path if os.sep in name else name):
            raise UserError(f"Cannot run {name}: there is no such program, or it is not executable.")
    elif os.path.isdir(path):  # noqa: PTH112 - Path raises on a name that is too long
        raise UserError(f"{name} is a folder; name its scripts, as in {Path(name, 'bench_*.py')}.")
    elif not os.path.isfile(path):  # noqa: PTH113
        hint = "; put a command after --" if shutil.which(name) else ""
        raise UserError(f"There is no script called {name}{hint}.")


@contextmanager
def hook_folder(options: CaptureOptions) -> Iterator[Path]:
    """For PYTHONPATH. The links let any interpreter import the hooks, without bringing it our other packages."""
    with tempfile.TemporaryDirectory(prefix="kernelgauge-capture-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        (folder / "sitecustomize.py").symlink_to(Path(__file__).resolve().parent / "inside" / "startup.py")
        link_own_packages(folder)
        Instructions(options.cell_filter, options.retime, list(options.packages)).write(folder)
        yield folder


def link_own_packages(folder: Path) -> None:
    for package in (kernelgauge, kernelgauge_runners):
        (folder / package.__name__).symlink_to(Path(package.__path__[0]).resolve())


def start_job(job: Job, folder: Path, options: CaptureOptions) -> subprocess.Popen[bytes]:
    command = [options.python, "-c", _RUN_SCRIPT, *job.words] if job.is_script else list(job.words)
    try:
        variables, output = _variables(folder, options), options.output
        return subprocess.Popen(command, cwd=options.directory, env=variables, stdout=output, stderr=output)
    except OSError as error:
        raise UserError(f"Cannot run {command[0]}: {error.strerror}.") from error


def _variables(folder: Path, options: CaptureOptions) -> dict[str, str]:
    # Unbuffered, a script that crashes still shows what it printed. A plot's window would wait for a person.
    variables = {"PYTHONUNBUFFERED": "1", "MPLBACKEND": "Agg", **os.environ, **options.variables}
    inherited = variables["PYTHONPATH"].split(os.pathsep) if variables.get("PYTHONPATH") else []
    kept = [entry for entry in inherited if entry != variables.get(FOLDER_VARIABLE)]  # an enclosing capture's
    variables |= {"PYTHONPATH": os.pathsep.join([str(folder), *kept]), FOLDER_VARIABLE: str(folder)}
    if options.sweep == "quick":
        variables |= dict.fromkeys(_CI_VARIABLES[:2], "true")
        variables.pop("SGLANG_JIT_BENCHMARK_FORCE_FULL", None)
    elif options.sweep == "full":
        variables = {name: value for name, value in variables.items() if name not in _CI_VARIABLES}
    return variables
