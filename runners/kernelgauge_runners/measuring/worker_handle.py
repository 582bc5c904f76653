"""A supervisor's handle on a worker. This needs no torch."""

from __future__ import annotations

import codecs
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from kernelgauge.errors import UserError
from kernelgauge.redaction import redact
from kernelgauge_runners.measuring.messages import Broken, Done, Reply, Request

START_SECONDS = 600  # importing torch from a cold network disk can take minutes

_TICK_SECONDS = 0.05
_DYING_SECONDS = 30
_LAST_WORDS = 1_500
_REMEMBERED = 100_000  # holds a whole report of a crash
# With -m the working directory would come first on the path, where a folder called torch or triton hides the package.
_START = (
    "import importlib.util, runpy, sys; sys.path[:] = filter(None, sys.path); "
    "importlib.util.find_spec('torch') or sys.exit(f'Measuring needs torch, which {sys.executable} lacks.'); "
    "runpy.run_module('kernelgauge_runners.measuring.worker.fork_server', run_name='__main__')"
)


class WorkerLostError(Exception):
    """The worker is gone, and the next request gets a fresh one."""

    def __init__(self, message: str, *, timed_out: bool = False, out_of_memory: bool = False) -> None:
        super().__init__(message)
        self.timed_out = timed_out
        self.out_of_memory = out_of_memory

    @property
    def summary(self) -> str:
        """One line. A Python that could not start says why in the last one that it prints."""
        first, *printed = str(self).splitlines()
        return f"{first} {printed[-1].strip()}" if printed and "exited" in first else first


class Worker:
    """What the worker prints goes to standard error, unless it is `quiet`."""

    def __init__(
        self, python: str, directory: Path | None, *, variables: Mapping[str, str] | None = None, quiet: bool = False
    ) -> None:
        self._python = python
        self._directory = directory
        self._variables = {**os.environ, "PYTHONUNBUFFERED": "1", **(variables or {})}
        self._output = _Output(quiet)
        self._nursery: _Nursery | None = None
        self._connection: Connection | None = None

    @property
    def is_running(self) -> bool:
        return self._connection is not None

    def start(self) -> None:
        """Begin to import torch, without waiting for it."""
        self._started_nursery()

    def ask(self, request: Request, timeout: float, on_tick: Callable[[], None]) -> Iterator[Reply]:
        """The replies, each within `timeout` seconds of the last. `on_tick` is called often, and may raise."""
        nursery = self._started_nursery()
        self._connection = connection = self._connection or nursery.fork()
        self._output.forget()
        with suppress(ConnectionError):  # found out below
            connection.send(request)
        while not isinstance(reply := self._receive(connection, nursery, timeout, on_tick), Done):
            if isinstance(reply, Broken):
                self.retire()
                raise WorkerLostError(reply.message, out_of_memory=reply.out_of_memory)
            yield reply

    def complete(self, request: Request, timeout: float, on_tick: Callable[[], None] = lambda: None) -> list[Reply]:
        return list(self.ask(request, timeout, on_tick))

    def retire(self) -> int | None:
        """End the worker, which frees the GPU, and give its exit code."""
        if self._connection is None or self._nursery is None:
            return None
        code = self._nursery.end_worker()
        self._connection.close()
        self._connection = None
        self._output.pass_on()
        if code is None:
            code = self._nursery.close()
            self._nursery = None
        return code

    def stop(self) -> None:
        """End the nursery too. The next worker shares no address with the earlier ones."""
        self.retire()
        if self._nursery:
            self._nursery.close()
            self._nursery = None

    def close(self) -> None:
        self.stop()
        self._output.file.close()

    def _started_nursery(self) -> _Nursery:
        self._nursery = self._nursery or _Nursery(self._python, self._directory, self._variables, self._output)
        return self._nursery

    def _receive(self, connection: Connection, nursery: _Nursery, timeout: float, on_tick: Callable[[], None]) -> Reply:
        deadline = time.monotonic() + timeout
        while True:
            on_tick()
            ready = wait([connection, nursery.control], _TICK_SECONDS)
            self._output.pass_on()
            if ready:
                with suppress(EOFError, OSError):
                    if connection in ready or connection.poll():
                        reply: Reply = connection.recv()
                        return reply
                nursery.control.poll(_DYING_SECONDS)  # its own exit code says more than our SIGKILL would
                code = self.retire()
                raise WorkerLostError(f"The worker {_fate(code)}.\n{self._output.last_words()}".strip())
            if time.monotonic() > deadline:
                self.retire()
                raise WorkerLostError(f"No answer within {timeout:g} s.", timed_out=True)


class _Nursery:
    def __init__(self, python: str, directory: Path | None, variables: Mapping[str, str], output: _Output) -> None:
        self._carrier, theirs = socket.socketpair()
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [python, "-c", _START, str(theirs.fileno())],
                    cwd=directory,
                    env=variables,
                    stdin=subprocess.DEVNULL,
                    stdout=output.file,
                    stderr=output.file,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # out of reach of the terminal's Ctrl-C
                )
            except OSError as error:
                self._carrier.close()
                raise UserError(f"Cannot start a worker: {error.filename}: {error.strerror}.") from error
        self.control = Connection(os.dup(self._carrier.fileno()))

    def fork(self) -> Connection:
        ours, theirs = socket.socketpair()
        with theirs, suppress(ConnectionError):
            socket.send_fds(self._carrier, [b"f"], [theirs.fileno()])
        return Connection(ours.detach())

    def end_worker(self) -> int | None:
        """None if the nursery has died, or the worker is stuck in the driver."""
        with suppress(EOFError, OSError):
            self._carrier.send(b"k")
            if self.control.poll(_DYING_SECONDS):
                return int(self.control.recv())
        return None

    def close(self) -> int:
        self.control.close()
        self._carrier.close()
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(2)
        self._process.kill()
        return self._process.wait()


class _Output:
    """A file, not a pipe, so that a worker that prints never waits for us."""

    def __init__(self, quiet: bool) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the worker
        self._recent = ""
        self._quiet = quiet
        self._offset = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def pass_on(self) -> None:
        if waiting := os.fstat(self.file.fileno()).st_size - self._offset:
            data = os.pread(self.file.fileno(), waiting, self._offset)
            self._offset += len(data)
            text = self._decoder.decode(data)
            self._recent = (self._recent + text)[-_REMEMBERED:]
            if not self._quiet:
                sys.stderr.write(text)

    def forget(self) -> None:
        self._recent = ""

    def last_words(self) -> str:
        """Python's report of a crash starts with the call that crashed, and ends with a long list of modules."""
        start = self._recent.rfind("Fatal Python error")
        if start < 0:
            return redact(self._recent)[-_LAST_WORDS:]
        shown = self._recent[max(0, start - _LAST_WORDS // 3) :].partition("\nExtension modules:")[0]
        return shown if len(shown) <= _LAST_WORDS else shown[:_LAST_WORDS].rpartition("\n")[0]


def _fate(code: int | None) -> str:
    if code is None or code >= 0:
        return f"exited with code {code}"
    if code == -signal.SIGKILL:
        return "was killed (SIGKILL), perhaps for lack of host memory"
    return f"crashed: {signal.strsignal(-code)}"
