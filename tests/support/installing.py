"""New virtual environments."""

import subprocess
import venv
from importlib.metadata import distribution


def call(*command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def new_environment(folder):
    """The `bin` folder of a virtual environment with nothing but pip: ours, since installing it takes seconds."""
    venv.create(folder / "venv", symlinks=True)
    (packages,) = folder.glob("venv/lib/*/site-packages")
    # Importing pip would break a later import of setuptools, which Inductor needs.
    (packages / "pip").symlink_to(distribution("pip").locate_file("pip"))
    program = folder / "venv/bin/pip"
    program.write_text('#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n')
    program.chmod(0o755)
    return folder / "venv/bin"
