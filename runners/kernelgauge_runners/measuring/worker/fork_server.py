"""The fork server: imports torch once, and forks a worker for each socket that the supervisor sends.

It kills the worker's process group when told to, or when the supervisor is gone. It does so by itself and not through
`processes`, because its interpreter may lack psutil.
"""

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
from kernelgauge_runners.measuring.messages import PRELOAD_VARIABLE
from kernelgauge_runners.measuring.worker.serving import serve
from kernelgauge_runners.planning.suites import load_suite

_POLL_SECONDS = 0.02


def main(descriptor: int) -> None:
    # A scheduler signals every process of a job, and it is the supervisor that decides how to stop.
    # Not SIG_IGN, which compilers would inherit.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    faulthandler.enable(all_threads=False)
    _preload_suites()
    gc.freeze()  # spares the workers' collections all that torch has imported
    control = Connection(descriptor)
    with socket.socket(fileno=os.dup(descriptor)) as orders, suppress(ConnectionError):
        while True:
            order, descriptors, _, _ = socket.recv_fds(orders, 1, 1)
            if not order:
                return
            if not descriptors:
                continue  # an order to kill a worker that had just ended
            pid = os.fork()
            if pid == 0:
                control.close()
                orders.close()
                _run_worker(descriptors[0])
            os.close(descriptors[0])
            with suppress(OSError):
                os.setpgid(pid, pid)
            control.send(_reap(pid, control))


def _run_worker(descriptor: int) -> NoReturn:
    try:
        os.setpgid(0, 0)
        os.set_inheritable(descriptor, False)
        serve(Connection(descriptor))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _reap(pid: int, control: Connection) -> int:
    """Wait until the worker exits or the supervisor speaks, kill the worker's group, and return its exit code."""
    while True:
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended or control.poll(_POLL_SECONDS):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)
            return os.waitstatus_to_exitcode(status if ended else os.waitpid(pid, 0)[1])


def _preload_suites() -> None:
    """Import the suites once for all workers.

    Neither CUDA nor a thread survives a fork. If a suite starts one, this process restarts without the suites.
    """
    sources = json.loads(os.environ.pop(PRELOAD_VARIABLE, "[]"))
    if not sources or not Path("/proc/self/task").is_dir():
        return
    environment, folder, before = dict(os.environ), Path.cwd(), _threads_and_gpus()
    with suppress(UserError):  # a worker will meet it again, and report it
        for source in sources:
            load_suite(source)
        _hash_triton()
        if _threads_and_gpus() <= before:
            return
    os.chdir(folder)
    os.execve(sys.executable, sys.orig_argv, environment)


def _hash_triton() -> None:
    """Have Triton hash its compiler, hundreds of megabytes, which each worker would do before its first launch."""
    if torch.version.cuda or torch.version.hip:
        with suppress(ImportError):  # none, or one that keeps this elsewhere
            from triton.runtime.cache import triton_key

            triton_key()


def _threads_and_gpus() -> set[str]:
    """Return the ids of this process's threads, and the GPU devices that it has open."""
    found = {task.name for task in Path("/proc/self/task").iterdir()}
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if (target := str(descriptor.readlink())).startswith(("/dev/nvidia", "/dev/kfd", "/dev/dxg")):
                found.add(target)
    return found


if __name__ == "__main__":
    main(int(sys.argv[1]))
    os._exit(0)  # torch takes a second to shut down
