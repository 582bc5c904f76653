"""Starts kernelgauge's own Python processes as forks of a server that has already done their imports.

A new interpreter spends up to seconds on them, and the tests start more than a thousand. A fork is a real process, with
the files, folder and variables that it was given. For a new interpreter, put `env` or a shell before the command.
A shell script gets forks too if `forks.programs()` is first on its PATH.
"""

import atexit
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from multiprocessing.connection import Connection
from pathlib import Path

# What a fork has imported. Each kind has the modules of those before it too, but "triton" only those of "script".
KINDS = ("script", "command", "torch", "triton")
SCRIPT = "kernelgauge_runners.capture.inside.script_main"
JOB = "kernelgauge_runners.agent.job_process"
WORKER = "kernelgauge_runners.measuring.worker.fork_server"
WITH_TORCH = "# torch is imported already\n"  # at the start of a test's own `python -c`
# A variable with the kind of fork for a benchmark script, by default "script". If it is empty, there is no fork.
SCRIPT_KIND = "TESTS_SCRIPT_KIND"

_PROGRAM = """#!/bin/sh
exec {python} -I -S {file} {folder} {arguments} "$@"
"""


class Forks:
    def __init__(self):
        self.enabled = True
        self.folder = None
        self.variables = None  # the server's own, which no test has changed
        self._starting = threading.Lock()

    def kind_of(self, command):
        if not (self.enabled and isinstance(command, list) and len(command) > 2 and command[0] == sys.executable):
            return None
        if command[1:3] == ["-m", "kernelgauge_cli"]:
            return "torch" if command[3:4] in (["run"], ["doctor"]) else "command"
        started = {WITH_TORCH: "torch", WORKER: "torch", JOB: "command", SCRIPT: os.environ.get(SCRIPT_KIND, "script")}
        return next((kind for module, kind in started.items() if command[1] == "-c" and module in command[2]), None)

    def start(self):
        """The folder with the server's sockets. The server imports nothing until it is asked for a fork."""
        with self._starting:
            self.folder = self.folder or self._start_server()
        return self.folder

    def connect(self, kind):
        server = socket.socket(socket.AF_UNIX)
        server.connect(f"{self.start()}/{kind}")
        return server

    def programs(self):
        """A folder whose `python`, `python3` and `kernelgauge` ask for a fork, wait for it and exit as it does."""
        return f"{self.start()}/bin"

    def _start_server(self):
        cleanup = ExitStack()
        atexit.register(cleanup.close)
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="kernelgauge-", dir="/tmp"))  # a short path
        Path(folder, "bin").mkdir()
        paths = {"python": shlex.quote(sys.executable), "file": shlex.quote(__file__), "folder": folder}
        for name, arguments in {"python": "", "python3": "", "kernelgauge": "-m kernelgauge_cli"}.items():
            Path(folder, "bin", name).write_text(_PROGRAM.format(**paths, arguments=arguments))
            Path(folder, "bin", name).chmod(0o755)
        listeners = [socket.create_server(f"{folder}/{kind}", family=socket.AF_UNIX).detach() for kind in KINDS]
        server = subprocess.Popen(
            [sys.executable, "-m", "tests.support.fork_server", folder, *map(str, listeners)],
            cwd=Path(__file__).parents[2],
            env=self.variables,
            stdin=subprocess.PIPE,  # the server ends when this closes
            stdout=subprocess.DEVNULL,
            pass_fds=listeners,
            start_new_session=True,
        )
        cleanup.enter_context(server)
        for listener in listeners:
            os.close(listener)
        return folder


forks = Forks()


class ForkingPopen(subprocess.Popen):
    """Takes the place of Popen. Any other program is started as usual."""

    _server = None

    def _execute_child(self, command, executable, preexec_fn, close_fds, pass_fds, cwd, env, *others):
        kind = forks.kind_of(command)
        if not kind or preexec_fn or not Path(cwd or ".").is_dir():
            return super()._execute_child(command, executable, preexec_fn, close_fds, pass_fds, cwd, env, *others)
        pipes = stdin, _, _, stdout, _, stderr = others[3:9]
        files = {number: number if own == -1 else own for number, own in enumerate((stdin, stdout, stderr))}
        files |= {number: number for number in pass_fds}
        server = forks.connect(kind)
        socket.send_fds(server, [b"f"], list(files.values()))
        self._server, self._reading = Connection(server.detach()), threading.Lock()
        variables = {name: os.fsdecode(value) for name, value in (os.environ if env is None else env).items()}
        self._server.send((list(files), list(map(os.fsdecode, command)), Path(cwd or ".").absolute(), variables))
        self.pid = self._server.recv()
        return self._close_pipe_fds(*pipes)

    def poll(self):
        return self._exit_code(0) if self._server else super().poll()

    def wait(self, timeout=None):
        if not self._server:
            return super().wait(timeout)
        if self._exit_code(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def _exit_code(self, timeout):
        if self.returncode is None and self._server.poll(timeout):
            with self._reading:
                if self.returncode is None:
                    self.returncode = self._server.recv()
        return self.returncode


if __name__ == "__main__":
    forks.folder, *words = sys.argv[1:]
    sys.exit(ForkingPopen([sys.executable, *words]).wait())
