"""The supervisor's handle on a worker and on the fork server that starts it."""

from __future__ import annotations

import codecs
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from enum import Enum, auto
from multiprocessing.connection import Connection, wait
from pathlib import Path

from kernelgauge.errors import UserError
from kernelgauge.redaction import redact
from kernelgauge_runners.evidence.disassembly import folder_variables
from kernelgauge_runners.measuring.messages import Broken, Done, Reply, Request
from kernelgauge_runners.processes import Child, describe_exit, module_command

START_SECONDS = 600  # importing torch from a cold network disk can take minutes

_TICK_SECONDS = 0.05
_DYING_SECONDS = 30
_EXIT_SECONDS = 2
_SHOWN_CHARACTERS = 1_500
_KEPT_CHARACTERS = 100_000  # holds a whole report of a crash
_FORK_SERVER = "kernelgauge_runners.measuring.worker.fork_server"
_REQUIRE_TORCH = (
    "import importlib.util; "
    "importlib.util.find_spec('torch') or sys.exit(f'Measuring needs torch, which {sys.executable} lacks.')"
)


class Cause(Enum):
    """Why a worker was lost."""

    EXCEPTION = auto()
    OUT_OF_MEMORY = auto()
    TIMEOUT = auto()
    EXIT = auto()
    SIGNAL = auto()


class WorkerLostError(Exception):
    """The worker is gone, and the next request gets a fresh one."""

    def __init__(self, message: str, cause: Cause) -> None:
        super().__init__(message)
        self.cause = cause

    @property
    def summary(self) -> str:
        """The message in one line. A Python that could not start says why in the last line that it prints."""
        first, *printed = str(self).splitlines()
        return f"{first} {printed[-1].strip()}" if printed and self.cause is Cause.EXIT else first


class Worker:
    """Sends requests to a worker, which is forked when needed. Its output goes to standard error, unless `quiet`."""

    def __init__(
        self, python: str, directory: Path | None, *, variables: Mapping[str, str] | None = None, quiet: bool = False
    ) -> None:
        self._python = python
        self._directory = directory
        self._variables = {**os.environ, "PYTHONUNBUFFERED": "1", **folder_variables(), **(variables or {})}
        self._output = _Output(quiet)
        self._server: _ForkServer | None = None
        self._connection: Connection | None = None

    @property
    def is_running(self) -> bool:
        return self._connection is not None

    def start(self) -> None:
        """Start the fork server, without waiting for it to import torch."""
        self._started_server()

    def ask(self, request: Request, timeout: float, on_tick: Callable[[], None]) -> Iterator[Reply]:
        """Yield the replies, each within `timeout` seconds of the last. `on_tick` is called often, and may raise."""
        server = self._started_server()
        self._connection = connection = self._connection or server.fork()
        self._output.forget()
        with suppress(ConnectionError):  # found out below
            connection.send(request)
        while not isinstance(reply := self._receive(connection, server, timeout, on_tick), Done):
            if isinstance(reply, Broken):
                self.end()
                raise WorkerLostError(reply.message, Cause.OUT_OF_MEMORY if reply.out_of_memory else Cause.EXCEPTION)
            yield reply

    def complete(self, request: Request, timeout: float, on_tick: Callable[[], None] = lambda: None) -> list[Reply]:
        return list(self.ask(request, timeout, on_tick))

    def end(self) -> None:
        """End the worker, which frees the GPU."""
        if self._connection and self._server:
            self._end(self._connection, self._server)

    def end_fork_server(self) -> None:
        """End the worker and its fork server, so that the next worker has another memory layout."""
        self.end()
        if self._server:
            self._server.close()
            self._server = None

    def close(self) -> None:
        self.end_fork_server()
        self._output.file.close()

    def _started_server(self) -> _ForkServer:
        self._server = self._server or _ForkServer(self._python, self._directory, self._variables, self._output)
        return self._server

    def _receive(
        self, connection: Connection, server: _ForkServer, timeout: float, on_tick: Callable[[], None]
    ) -> Reply:
        deadline = time.monotonic() + timeout
        while True:
            on_tick()
            ready = wait([connection, server.control], _TICK_SECONDS)
            self._output.forward()
            if ready:
                with suppress(EOFError, OSError):
                    if connection in ready or connection.poll():
                        reply: Reply = connection.recv()
                        return reply
                server.control.poll(_DYING_SECONDS)  # its own exit code says more than our SIGKILL would
                code = self._end(connection, server)
                message = f"The worker {describe_exit(code)}.\n{self._output.tail()}".strip()
                raise WorkerLostError(message, Cause.EXIT if code >= 0 else Cause.SIGNAL)
            if time.monotonic() > deadline:
                self.end()
                raise WorkerLostError(f"No answer within {timeout:g} s.", Cause.TIMEOUT)

    def _end(self, connection: Connection, server: _ForkServer) -> int:
        """Return the worker's exit code, or the fork server's if that one does not answer."""
        code = server.kill_worker()
        connection.close()
        self._connection = None
        self._output.forward()
        if code is None:
            code = server.close()
            self._server = None
        return code


class _ForkServer:
    """The process that runs `worker/fork_server.py`. It sends each worker's exit code through `control`."""

    def __init__(self, python: str, directory: Path | None, variables: Mapping[str, str], output: _Output) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            try:
                self._process = Child(
                    [*module_command(python, _FORK_SERVER, first=_REQUIRE_TORCH), str(theirs.fileno())],
                    cwd=directory,
                    env=variables,
                    stdin=subprocess.DEVNULL,
                    stdout=output.file,
                    stderr=output.file,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # out of reach of the terminal's Ctrl-C
                )
            except OSError as error:
                self._socket.close()
                raise UserError(f"Cannot start a worker: {error.filename}: {error.strerror}.") from error
        self.control = Connection(os.dup(self._socket.fileno()))

    def fork(self) -> Connection:
        ours, theirs = socket.socketpair()
        with theirs, suppress(ConnectionError):
            socket.send_fds(self._socket, [b"f"], [theirs.fileno()])
        return Connection(ours.detach())

    def kill_worker(self) -> int | None:
        """Return the worker's exit code, or None if the fork server has died or the worker is stuck in the driver."""
        with suppress(EOFError, OSError):
            self._socket.send(b"k")
            if self.control.poll(_DYING_SECONDS):
                return int(self.control.recv())
        return None

    def close(self) -> int:
        self.control.close()
        self._socket.close()
        return self._process.stop(after=_EXIT_SECONDS)


class _Output:
    """What the worker prints. It goes through a file and not a pipe, so that printing never blocks."""

    def __init__(self, quiet: bool) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the worker
        self._recent = ""
        self._quiet = quiet
        self._offset = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def forward(self) -> None:
        if waiting := os.fstat(self.file.fileno()).st_size - self._offset:
            data = os.pread(self.file.fileno(), waiting, self._offset)
            self._offset += len(data)
            text = self._decoder.decode(data)
            self._recent = (self._recent + text)[-_KEPT_CHARACTERS:]
            if not self._quiet:
                sys.stderr.write(text)

    def forget(self) -> None:
        self._recent = ""

    def tail(self) -> str:
        """Return the end of the output. Of Python's report of a crash it is the start, which names the call."""
        start = self._recent.rfind("Fatal Python error")
        if start < 0:
            return redact(self._recent)[-_SHOWN_CHARACTERS:]
        shown = self._recent[max(0, start - _SHOWN_CHARACTERS // 3) :].partition("\nExtension modules:")[0]
        return shown if len(shown) <= _SHOWN_CHARACTERS else shown[:_SHOWN_CHARACTERS].rpartition("\n")[0]
