"""Runs a capture's jobs in turn, with hooks in each of their Python processes, and collects what they measured."""

from __future__ import annotations

import functools
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import kernelgauge
import kernelgauge_runners
from kernelgauge.errors import UserError
from kernelgauge_runners.capture.hook_list import list_hooks
from kernelgauge_runners.capture.journal import FOLDER_VARIABLE, Instructions, Reader
from kernelgauge_runners.capture.monitor import Collected, JobMonitor
from kernelgauge_runners.capture.options import Capture, CaptureOptions, Job
from kernelgauge_runners.capture.repeats import settle_repeats
from kernelgauge_runners.capture.results import merge
from kernelgauge_runners.evidence.disassembly import adding_instructions, folder_variables
from kernelgauge_runners.interruption import Interruption, StoppedError, catching_signals
from kernelgauge_runners.measuring.options import Measurement
from kernelgauge_runners.planning.cell_filter import CellFilter
from kernelgauge_runners.planning.filter_parser import parse_filter
from kernelgauge_runners.processes import Child, end_tree, process_tree

_GRACE_SECONDS = 3
_STANDARD_ERROR = 2
_RUN_SCRIPT = "from kernelgauge_runners.capture.inside.script_main import main; main()"
# SGLang went by the last two before it had a variable of its own, and its older scripts still do.
_CI_VARIABLES = ("SGLANG_IS_IN_CI", "CI", "GITHUB_ACTIONS")


def capture(jobs: Sequence[Job], options: CaptureOptions, note: Callable[[str], None]) -> Capture:
    """Run the jobs and return their results. `note` gets sentences for the user."""
    cell_filter = parse_filter(options.cell_filter) if options.cell_filter else None
    for job in jobs:
        check_job(job, options)  # before any runs, so that a typo costs no GPU time
    hooks = list_hooks(options)
    collected = Collected(functools.cache(note))  # each sentence once
    with catching_signals() as stop:
        for job in jobs:
            if stop.asked:
                break
            if options.output in (None, _STANDARD_ERROR):
                note(f"Running {job}")  # a heading for what the job prints
            _run_job(job, options, hooks, collected, stop)
        settled = settle_repeats(collected.entries)
        collected.problems |= dict.fromkeys(settled.problems)
        for sentence in settled.notes:
            note(sentence)
        results, sources = merge(settled.entries, note)
        with adding_instructions(results):  # while a worker starts, to describe the card
            measurement = collected.evidence.measurement(results, options, stop)
    problems = _problems(collected, cell_filter, measurement, note)
    return Capture(measurement, sources, collected.quick or options.sweep == "quick", problems)


def check_job(job: Job, options: CaptureOptions) -> None:
    """Raise UserError if the job's script or program does not exist."""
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


def link_own_packages(folder: Path) -> None:
    """Let any interpreter with `folder` on its path import our code, without giving it our other packages."""
    for package in (kernelgauge, kernelgauge_runners):
        (folder / package.__name__).symlink_to(Path(package.__path__[0]).resolve())


def _run_job(job: Job, options: CaptureOptions, hooks: str, collected: Collected, stop: Interruption) -> None:
    with _hook_folder(options, hooks) as folder:
        reader = Reader(folder)
        try:
            process = _start(job, folder, options)
        except UserError as error:
            collected.problems[str(error)] = None
            return
        monitor = JobMonitor(job, process.pid, options, collected)

        def on_tick() -> None:
            read_at = time.monotonic()  # cells may end while `take` waits for the card
            monitor.take(list(reader.new_events()))
            _end_overdue(monitor, process.pid, read_at)
            stop.check()

        with process, suppress(StoppedError):
            process.supervise(on_tick)
        monitor.take(list(reader.new_events()))
        monitor.finish(None if stop.asked else process.stop())


def _end_overdue(monitor: JobMonitor, root: int, moment: float) -> None:
    """End only the processes whose cells hang, so that a suite runner can go on with its next script."""
    for began in monitor.overdue(moment):
        if any(process.pid == began.pid for process in process_tree(root)):
            monitor.time_out(began)
            end_tree(began.pid, _GRACE_SECONDS)
        else:
            monitor.lose(began)


@contextmanager
def _hook_folder(options: CaptureOptions, hooks: str) -> Iterator[Path]:
    """Yield a folder for PYTHONPATH, which holds the journal and a sitecustomize that installs the hooks."""
    with tempfile.TemporaryDirectory(prefix="kernelgauge-capture-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        (folder / "sitecustomize.py").symlink_to(Path(__file__).resolve().parent / "inside" / "startup.py")
        (folder / "hooks.txt").write_bytes(os.fsencode(hooks))
        link_own_packages(folder)
        cell_filter = parse_filter(options.cell_filter) if options.cell_filter else None
        Instructions(cell_filter, options.retime, list(options.packages)).write(folder)
        yield folder


def _start(job: Job, folder: Path, options: CaptureOptions) -> Child:
    command = [options.python, "-c", _RUN_SCRIPT, *job.words] if job.is_script else list(job.words)
    command = [*options.wrapper, *command]
    variables, output = _variables(folder, options), options.output
    try:
        return Child(command, grace=_GRACE_SECONDS, cwd=options.directory, env=variables, stdout=output, stderr=output)
    except OSError as error:
        raise UserError(f"Cannot run {command[0]}: {error.strerror}.") from error


def _variables(folder: Path, options: CaptureOptions) -> dict[str, str]:
    # Unbuffered, a script that crashes still shows what it printed. A plot's window would wait for a person.
    variables = {"PYTHONUNBUFFERED": "1", "MPLBACKEND": "Agg", **os.environ, **folder_variables(), **options.variables}
    inherited = variables["PYTHONPATH"].split(os.pathsep) if variables.get("PYTHONPATH") else []
    kept = [entry for entry in inherited if entry != variables.get(FOLDER_VARIABLE)]  # an enclosing capture's
    variables |= {"PYTHONPATH": os.pathsep.join([str(folder), *kept]), FOLDER_VARIABLE: str(folder)}
    if options.sweep == "quick":
        variables |= dict.fromkeys(_CI_VARIABLES[:2], "true")
        variables.pop("SGLANG_JIT_BENCHMARK_FORCE_FULL", None)
    elif options.sweep == "full":
        variables = {name: value for name, value in variables.items() if name not in _CI_VARIABLES}
    return variables


def _problems(
    collected: Collected, cell_filter: CellFilter | None, measurement: Measurement, note: Callable[[str], None]
) -> list[str]:
    """Return the reasons why results are missing. A script without cells is only noted if others gave some."""
    problems = list(collected.problems)
    if cell_filter and collected.has_filtered and not collected.entries and not problems:
        problems.append(f"The filter {cell_filter.text!r} selects no cell.")
    if cell_filter and (collected.has_filtered or collected.axes) and not measurement.interrupted:
        try:
            cell_filter.check_names(collected.axes)
        except UserError as error:
            problems.append(str(error))
    if collected.without_cells:
        sentence = (
            f"No cells came from {', '.join(collected.without_cells)}; "
            "a script with a timing loop of its own can call kernelgauge.record(...), or get a hook in the settings."
        )
        if measurement.results:
            note(sentence)
        else:
            problems.append(sentence)
    return problems
