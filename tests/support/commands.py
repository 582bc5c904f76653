"""Runs the real command in a process of its own."""

import os
import subprocess
import sys

KERNELGAUGE = [sys.executable, "-m", "kernelgauge_cli"]


def kernelgauge(*arguments, cwd=None, env=None, timeout=300):
    return subprocess.run(
        [*KERNELGAUGE, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "COLUMNS": "160", **(env or {})},
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )


def assert_refused(finished, cause):
    """Exit code 2, and one line that names the cause."""
    assert finished.returncode == 2, finished.stdout + finished.stderr
    assert "Traceback" not in finished.stderr
    assert cause in finished.stderr.splitlines()[-1]
