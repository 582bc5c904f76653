"""Finds and inspects the Python interpreter that a side runs with."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from kernelgauge.errors import UserError

_LIST_PACKAGES = """
import glob, os, site, sys
print(sys.version)
for folder in (*site.getsitepackages(), site.getusersitepackages()):
    for name in sorted(glob.glob(os.path.join(glob.escape(folder), "*.dist-info"))):
        source = os.path.join(name, "direct_url.json")
        print(name, open(source).read().split() if os.path.exists(source) else "")
"""
_LIST_MISSING = """
from importlib.util import find_spec
print("missing:", *(name for name in ("torch", "numpy", "pydantic", "pynvml") if not find_spec(name)))
"""


def find_interpreter(name: str | None) -> str:
    """Resolve a path, a name on PATH or a virtual environment's folder. Links stay, as they select the environment."""
    if name is None:
        return sys.executable
    found = shutil.which(Path(name, "bin", "python").absolute() if os.path.isdir(name) else name)  # noqa: PTH112
    if found is None:
        raise UserError(f"{name} is neither a Python interpreter nor a virtual environment.")
    return str(Path(found).absolute())


def search_path(python: str) -> str:
    """Return a PATH on which `python`, `pytest` and their like are this interpreter's."""
    return os.pathsep.join([str(Path(python).parent), os.environ.get("PATH", os.defpath)])


def installed_packages(python: str) -> list[str]:
    """Return lines that change with the interpreter, a package's version or the place it was installed from."""
    return _output(python, ["-I", "-c", _LIST_PACKAGES], {}).splitlines()


def require_worker_packages(python: str, variables: Mapping[str, str]) -> None:
    """Raise UserError if the interpreter lacks a package that a worker imports."""
    listed = _output(python, ["-c", _LIST_MISSING], variables).rpartition("missing:")[2].partition("\n")[0]
    if missing := listed.split():
        raise UserError(f"{python} has no {missing[0]}; install torch and kernelgauge for it.")


def _output(python: str, arguments: list[str], variables: Mapping[str, str]) -> str:
    try:
        finished = subprocess.run(
            [python, *arguments],
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )
    except (OSError, subprocess.CalledProcessError):
        raise UserError(f"{python} does not run as a Python interpreter.") from None
    return finished.stdout.decode(errors="replace")
