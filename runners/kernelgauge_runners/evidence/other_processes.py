"""Counts the processes on a GPU that do not belong to a capture, whose scripts may start any number of their own.

In a container NVML lists the host's pids, so processes are compared by number and not by pid.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kernelgauge_runners.processes import process_tree

_CONTEXT_SECONDS = 3.0
_POLL_SECONDS = 0.02
_DEVICE = "/dev/nvidia-uvm"


class CudaUsers(NamedTuple):
    """How many of our own processes use CUDA."""

    ready: int  # have a context
    undecided: int  # are making one, or have only asked about the GPUs


class OtherProcesses:
    """The processes that NVML lists on a card, less our own."""

    def __init__(self, count_listed: Callable[[], int | None], count_own: Callable[[], CudaUsers]) -> None:
        self._count_listed = count_listed
        self._count_own = count_own
        self._listed = self._own = 0
        self._has_listed_any = False

    def count(self) -> int | None:
        """Return how many there are, or None if NVML does not tell."""
        listed = self._count_listed()
        self._has_listed_any |= bool(listed)
        if listed is None or not self._has_listed_any:  # a list that never holds even our scripts hides others too
            return None
        if listed > self._own:  # ours are recounted only then, since NVML is slow to forget one that has ended
            self._own = max(self._own, self._await_own(listed) if listed > self._listed else self._count_own().ready)
        self._listed, self._own = listed, min(self._own, listed)
        return listed - self._own

    def _await_own(self, listed: int) -> int:
        """Count our processes once their contexts are made. NVML lists a new one seconds before /proc shows it."""
        deadline = time.monotonic() + _CONTEXT_SECONDS
        while (own := self._count_own()).ready < listed and own.undecided and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            if (self._count_listed() or 0) < listed:  # one that comes later must not stand for the one that left
                break
        return own.ready


def count_cuda_users(root: int) -> CudaUsers:
    """Count the processes in the tree of `root` that map the driver's device, as a CUDA context does.

    Where /proc shows no such mapping, all that have the device open count, which is an upper bound.
    """
    tree = [process.pid for process in process_tree(root)]
    opened = {pid for pid in tree if _DEVICE in _open_files(pid)}
    ready = set(filter(_maps_device, tree)) or opened
    return CudaUsers(len(ready), len(opened - ready))


def _maps_device(pid: int) -> bool:
    try:
        return f" {_DEVICE}\n".encode() in Path(f"/proc/{pid}/maps").read_bytes()
    except OSError:
        return False


def _open_files(pid: int) -> set[str]:
    """Return what a process has open. psutil lists regular files only, and no devices."""
    names = set()
    with suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                names.add(str(link.readlink()))
    return names
