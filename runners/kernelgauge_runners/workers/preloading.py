"""Imports suites once, in the nursery, so that each fresh worker costs little more than its CUDA context."""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import torch

from kernelgauge.errors import UserError
from kernelgauge_runners.planning.suites import load_suite

PRELOAD_VARIABLE = "KERNELGAUGE_PRELOAD"  # a JSON list of suites


def preload_suites() -> None:
    """Neither CUDA nor a pool of threads survives a fork. If a suite starts one, this process begins again without."""
    sources = json.loads(os.environ.pop(PRELOAD_VARIABLE, "[]"))
    if not sources or not Path("/proc/self/task").is_dir():
        return
    environment, folder, before = dict(os.environ), Path.cwd(), _what_a_fork_breaks()
    with suppress(UserError):  # a worker will meet it again, and report it
        for source in sources:
            load_suite(source)
        _hash_triton()
        if _what_a_fork_breaks() <= before:
            return
    os.chdir(folder)
    os.execve(sys.executable, sys.orig_argv, environment)


def _hash_triton() -> None:
    """Before its first launch Triton hashes its own compiler, hundreds of megabytes, and remembers the result."""
    if torch.version.cuda or torch.version.hip:
        with suppress(ImportError):  # none, or one that keeps this elsewhere
            from triton.runtime.cache import triton_key

            triton_key()


def _what_a_fork_breaks() -> set[str]:
    """Threads, and open GPU devices."""
    found = {task.name for task in Path("/proc/self/task").iterdir()}
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if (target := str(descriptor.readlink())).startswith(("/dev/nvidia", "/dev/kfd", "/dev/dxg")):
                found.add(target)
    return found
