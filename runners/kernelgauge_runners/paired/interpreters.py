"""The Python that a side runs with."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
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


def find_interpreter(name: str | None) -> str:
    """From a path, a name on PATH or a virtual environment's folder. A link is kept: it selects the environment."""
    if name is None:
        return sys.executable
    found = shutil.which(Path(name, "bin", "python").absolute() if os.path.isdir(name) else name)  # noqa: PTH112
    if found is None:
        raise UserError(f"{name} is neither a Python interpreter nor a virtual environment.")
    return str(Path(found).absolute())


def search_path(python: str) -> str:
    """A PATH on which `python`, `pytest` and their like are this interpreter's."""
    return os.pathsep.join([str(Path(python).parent), os.environ.get("PATH", os.defpath)])


def installed_packages(python: str) -> list[str]:
    """Lines that differ once the interpreter, a package's version or the place that it was installed from does."""
    try:
        finished = subprocess.run(
            [python, "-I", "-c", _LIST_PACKAGES], stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        raise UserError(f"{python} does not run as a Python interpreter.") from None
    return finished.stdout.decode(errors="replace").splitlines()
