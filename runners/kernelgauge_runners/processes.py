"""Starts, waits for and ends child processes: fork servers, captured scripts, builds and an agent's jobs."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import psutil

_TICK_SECONDS = 0.1
_POLL_SECONDS = 0.02


class Child:
    """A child process. If it still runs when its `with` block ends, it is ended with all of its descendants.

    `grace` is passed to `end_tree`, and the other options to `subprocess.Popen`.
    """

    def __init__(self, command: Sequence[str], *, grace: float = 0, **options: Any) -> None:
        self._process: subprocess.Popen[bytes] = subprocess.Popen(command, **options)
        self._grace = grace
        self.pid = self._process.pid
        self.stdin = self._process.stdin
        self.stdout = self._process.stdout

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def wait(self, seconds: float) -> int | None:
        """Return the exit code, or None if the child still runs after `seconds`."""
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(seconds)
        return None

    def supervise(self, on_tick: Callable[[], None]) -> int:
        """Call `on_tick` ten times a second until the child exits, and return the exit code. `on_tick` may raise."""
        while (code := self.wait(_TICK_SECONDS)) is None:
            on_tick()
        return code

    def stop(self, *, after: float = 0) -> int:
        """End the child and its descendants, unless it exits by itself within `after` seconds. Return the exit code."""
        if self.wait(after) is None:
            end_tree(self.pid, self._grace)
            self._process.kill()  # in case psutil cannot see it
        return self._process.wait()


def process_tree(root: int) -> list[psutil.Process]:
    """Return a process and its descendants, or nothing if it is gone."""
    try:
        process = psutil.Process(root)
        return [process, *process.children(recursive=True)]
    except psutil.Error:
        return []


def end_tree(root: int, grace: float) -> None:
    """Kill a process and its descendants. With a `grace`, they first get SIGTERM and that many seconds to exit."""
    tree = process_tree(root)
    if grace:
        _send(tree, signal.SIGTERM)
        # Not psutil.wait_procs, which would take the exit code from Popen, and wait for zombies that nobody reaps.
        deadline = time.monotonic() + grace
        while any(map(_is_running, tree)) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
    _send(tree, signal.SIGKILL)
    # A process whose parent has exited has left the tree, but not its process group.
    for process in tree:
        with suppress(OSError):  # it leads no group
            os.killpg(process.pid, signal.SIGKILL)


def describe_exit(code: int) -> str:
    """Return the end of a sentence about a process, such as "exited with code 1"."""
    if code >= 0:
        return f"exited with code {code}"
    if code == -signal.SIGKILL:
        return "was killed (SIGKILL), perhaps for lack of host memory"
    return f"crashed: {signal.strsignal(-code)}"


def module_command(python: str, module: str, *, first: str = "pass") -> list[str]:
    """Return a command that runs the statement `first`, and then `module` as `python -m` would.

    The working directory stays off the path, because a folder in it called torch or triton would hide that package.
    """
    run = f"runpy.run_module({module!r}, run_name='__main__')"
    return [python, "-c", f"import runpy, sys; sys.path[:] = filter(None, sys.path); {first}; {run}"]


def _send(processes: list[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
