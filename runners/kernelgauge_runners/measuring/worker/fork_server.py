"""Forks a worker for each socket that it is sent, and kills it when told to or when the supervisor is gone."""

from __future__ import annotations

import faulthandler
import gc
import json
import os
import signal
import socket
import sys
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

import torch

from kernelgauge.errors import UserError
from kernelgauge_runners.measuring.worker.serving import serve
from kernelgauge_runners.planning.suites import load_suite

_POLL_SECONDS = 0.02


def main(descriptor: int) -> None:
    # A scheduler signals every process of a job, and it is the supervisor that decides how to stop.
    # Not SIG_IGN, which compilers would inherit.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    faulthandler.enable(all_threads=False)
    preload_suites()
    gc.freeze()  # spares the workers' collections all that torch has imported
    control = Connection(descriptor)
    with socket.socket(fileno=os.dup(descriptor)) as carrier, suppress(ConnectionError):
        while True:
            order, descriptors, _, _ = socket.recv_fds(carrier, 1, 1)
            if not order:
                return
            if not descriptors:
                continue  # an order to kill a worker that had just ended
            pid = os.fork()
            if pid == 0:
                control.close()
                carrier.close()
                _be_worker(descriptors[0])
            os.close(descriptors[0])
            with suppress(OSError):
                os.setpgid(pid, pid)
            control.send(_outlive(pid, control))


def _be_worker(descriptor: int) -> NoReturn:
    try:
        os.setpgid(0, 0)
        os.set_inheritable(descriptor, False)
        serve(Connection(descriptor))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _outlive(pid: int, control: Connection) -> int:
    """The worker's exit code, once it has ended and whatever it started has been killed."""
    while True:
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended or control.poll(_POLL_SECONDS):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)
            return os.waitstatus_to_exitcode(status if ended else os.waitpid(pid, 0)[1])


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


if __name__ == "__main__":
    main(int(sys.argv[1]))
    os._exit(0)  # torch takes a second to shut down
