"""New virtual environments."""

import subprocess
import venv
from pathlib import Path

import pip


def call(*command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def new_environment(folder):
    """The `bin` folder of a virtual environment with nothing but pip: ours, since installing it takes seconds."""
    venv.create(folder / "venv", symlinks=True)
    (packages,) = folder.glob("venv/lib/*/site-packages")
    (packages / "pip").symlink_to(Path(pip.__file__).parent)
    program = folder / "venv/bin/pip"
    program.write_text('#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n')
    program.chmod(0o755)
    return folder / "venv/bin"
