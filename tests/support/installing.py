"""New virtual environments."""

import subprocess
import venv


def call(*command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def new_environment(folder):
    """The `bin` folder of a virtual environment with nothing but pip."""
    venv.create(folder / "venv", with_pip=True)
    return folder / "venv/bin"
