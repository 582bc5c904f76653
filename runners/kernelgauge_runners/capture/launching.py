"""Starts a job so that the hooks reach every Python process in it."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import kernelgauge
import kernelgauge_runners
from kernelgauge.errors import UserError
from kernelgauge_runners.capture.journal import FOLDER_VARIABLE, Instructions
from kernelgauge_runners.capture.options import CaptureOptions, Job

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
