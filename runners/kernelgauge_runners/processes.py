"""A job's tree of processes, as /proc shows it. Without /proc it is only its root."""

from __future__ import annotations

import os
import signal
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_GRACE_SECONDS = 3
_DEVICE = "/dev/nvidia-uvm"


class CudaUsers(NamedTuple):
    ready: int  # have a context
    undecided: int  # are making one, or have only asked about the GPUs


def process_tree(root: int) -> list[int]:
    children = defaultdict(list)
    for entry in Path("/proc").glob("[0-9]*"):
        if status := _status(int(entry.name)):
            children[int(status[1])].append(int(entry.name))
    tree = [root]
    for pid in tree:
        tree += children.pop(pid, [])
    return tree


def count_cuda_users(root: int) -> CudaUsers:
    """A context maps the device. Where mappings do not show, all who have it open count, which is an upper bound."""
    tree = process_tree(root)
    opened = {pid for pid in tree if _DEVICE in _open_files(pid)}
    ready = set(filter(_maps_device, tree)) or opened
    return CudaUsers(len(ready), len(opened - ready))


def end_tree(root: int) -> None:
    tree = process_tree(root)
    _send(tree, signal.SIGTERM)
    deadline = time.monotonic() + _GRACE_SECONDS
    while any(map(_is_running, tree)) and time.monotonic() < deadline:
        time.sleep(0.02)
    _send([root, *filter(_is_running, tree)], signal.SIGKILL)


def _send(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def _is_running(pid: int) -> bool:
    status = _status(pid)
    return bool(status) and status[0] != b"Z"


def _status(pid: int) -> list[bytes]:
    """The fields after the name: the state, the parent and so on."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return []


def _maps_device(pid: int) -> bool:
    try:
        return f" {_DEVICE}\n".encode() in Path(f"/proc/{pid}/maps").read_bytes()
    except OSError:
        return False


def _open_files(pid: int) -> set[str]:
    names = set()
    with suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                names.add(str(link.readlink()))
    return names
