"""Imports what is slow to import, and then forks for each caller: see `forking.py`."""

import atexit
import fcntl
import gc
import importlib.util
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import types
from contextlib import suppress
from functools import cache
from importlib import import_module
from multiprocessing.connection import Connection

from tests.support.forking import JOB, SCRIPT, WORKER, ForkingPopen, forks
from tests.support.network import load_certificates_once

# Python reads its variables as it starts. A fork can honour these, and all forks share their hashes anyway.
_HONOURED = {"PYTHON", "PYTHONPATH", "PYTHONUNBUFFERED", "PYTHONHASHSEED"}  # the first is the action's own


def prepare_scripts():
    for name in (SCRIPT, "kernelgauge.document.parsing", "kernelgauge_runners.evidence.environment", "email.parser"):
        import_module(name)


def prepare_commands():
    import typer

    import kernelgauge_cli
    from kernelgauge_cli import main
    from kernelgauge_runners import api
    from kernelgauge_runners.agent import attempt, loop
    from kernelgauge_runners.api import jobs
    from kernelgauge_runners.delivery import upload

    for package in (kernelgauge_cli, api):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith("__main__"):
                import_module(module.name)
    for name in ("kernelgauge_dashboard.server", "kernelgauge_service.actions.admin.api", "rich.rule"):
        import_module(name)
    for name in ("alembic.command", "alembic.context", "alembic.op", "numpy.ma", "rich._emoji_codes", "encodings.idna"):
        import_module(name)
    _import_for_main(JOB)
    load_certificates_once()
    _prepare_serving()
    main.build_app, typer.main.get_command = cache(main.build_app), cache(typer.main.get_command)
    typer.main.get_command(main.build_app())

    # The same retries and polls, with less idling between them.
    upload.BACKOFF_SECONDS = [pause / 50 for pause in upload.BACKOFF_SECONDS]
    jobs._POLL_SECONDS /= 5
    loop._POLL_SECONDS /= 5
    loop._LONG_BUILD_SECONDS /= 5
    attempt._HEARTBEAT_SECONDS /= 5
    attempt._RETRY_SECONDS /= 5


def _prepare_serving():
    """Serve a request, and leave the routes that FastAPI analysed for it to every `kernelgauge serve`."""
    from kernelgauge_dashboard import server
    from tests.support.quick_server import share_routes
    from tests.support.servers import server_in_thread

    with tempfile.TemporaryDirectory() as folder, server_in_thread(f"sqlite:///{folder}/empty.db") as running:
        running.http.get("/absent")
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join()
    build_app = server.build_app
    server.build_app = lambda *arguments: share_routes(build_app(*arguments))


def prepare_torch():
    _import_for_main(WORKER)


def prepare_triton():
    """With what `perf_report` imports as it runs."""
    prepare_scripts()
    import_module("matplotlib").use("Agg")
    for name in ("matplotlib.pyplot", "pandas", "triton.testing"):
        import_module(name)


def _import_for_main(name):
    import_module(name)
    del sys.modules[name]


def serve_each_kind(listeners, preparations):
    """One server a kind, each forked from the one before and prepared only once it is needed."""
    while True:
        if sys.stdin in select.select([sys.stdin, *listeners], [], [])[0]:
            os._exit(0)
        preparations.pop(0)()
        gc.freeze()
        own = listeners.pop(0)
        if not listeners or os.fork():
            for listener in listeners:
                listener.close()
            return serve(own)
        own.close()


def serve(listener):
    """Returns only in a fork, with its request. A caller is sent the fork's id, and later its exit code."""
    callers = {}
    woken, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while sys.stdin not in (ready := select.select([sys.stdin, woken, listener], [], [])[0]):
        if woken in ready:
            woken.recv(4096)
            report_exits(callers)
            continue
        with suppress(EOFError, ConnectionError):  # the caller was killed
            accepted = listener.accept()[0]
            received = socket.recv_fds(accepted, 1, 16)[1]
            caller = Connection(accepted.detach())
            request = caller.recv()
            if not (pid := os.fork()):
                os.setsid()
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                with suppress(ConnectionError):
                    caller.send(os.getpid())
                for one in (listener, woken, waker, caller, *callers.values()):
                    one.close()
                return received, *request
            callers[pid] = caller
            for descriptor in received:
                os.close(descriptor)
    for pid in callers:
        os.kill(pid, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)


def report_exits(callers):
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            with suppress(KeyError, ConnectionError), callers.pop(ended[0]) as caller:
                caller.send(os.waitstatus_to_exitcode(ended[1]))


def become(received, descriptors, command, folder, variables):
    """Take the state that a new interpreter would have."""
    apart = [fcntl.fcntl(one, fcntl.F_DUPFD, max(*descriptors, *received) + 1) for one in received]
    for one in received:
        os.close(one)
    for one, number in zip(apart, descriptors, strict=True):
        os.dup2(one, number)
        os.close(one)
    os.chdir(folder)
    before = dict(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    tempfile.tempdir = None

    sys.orig_argv = command
    earlier, added = ([os.path.abspath(one) for one in _python_path(env)] for env in (before, os.environ))  # noqa: PTH100
    if _needs_a_new_interpreter(before, [one for one in added if one not in earlier]):
        os.execv(sys.executable, sys.orig_argv)
    sys.path[:] = [*added, *(one for one in sys.path[1:] if one not in earlier)]
    sys.path_importer_cache.clear()
    for stream in (sys.stdout, sys.stderr):
        stream.__init__(
            open(stream.fileno(), "wb", 0 if os.environ.get("PYTHONUNBUFFERED") else -1, closefd=False),  # noqa: SIM115
            stream.encoding,
            stream.errors,
            line_buffering=stream is sys.stderr or stream.isatty(),
            write_through=bool(os.environ.get("PYTHONUNBUFFERED")),
        )
    sys.stdin = sys.__stdin__ = open(0, closefd=False)  # noqa: SIM115
    sys.modules.pop("sitecustomize", None)
    if importlib.util.find_spec("sitecustomize"):
        importlib.import_module("sitecustomize")


def _python_path(variables):
    return filter(None, variables.get("PYTHONPATH", "").split(os.pathsep))


def _needs_a_new_interpreter(before, new_folders):
    """For other settings of Python's, or where PYTHONPATH offers another version of a module that is loaded."""
    changed = {name for name, _ in before.items() ^ os.environ.items()}
    if any(name.startswith(("PYTHON", "LC_", "LANG", "LD_")) for name in changed - _HONOURED):
        return True
    for module in pkgutil.iter_modules(new_folders):
        if loaded := module.name != "sitecustomize" and getattr(sys.modules.get(module.name), "__file__", None):
            offered = module.module_finder.find_spec(module.name).origin
            if os.path.realpath(offered) != os.path.realpath(loaded):
                return True
    return False


def run(flag, target, *arguments):
    sys.argv = [flag, *arguments]
    sys.path.insert(0, "" if flag == "-c" else os.getcwd())  # noqa: PTH109
    if flag == "-c":
        sys.modules["__main__"] = main = types.ModuleType("__main__")
        exec(target, vars(main))
    else:
        runpy.run_module(target, run_name="__main__", alter_sys=True)


def run_and_exit(arguments):
    """As an interpreter does, but without taking torch apart, which takes longer than most commands."""
    code = 0
    try:
        run(*arguments)
    except SystemExit as stop:
        code = stop.code or 0
        if not isinstance(code, int):
            print(code, file=sys.stderr)
            code = 1
    except BaseException as error:
        sys.last_value = error.with_traceback(error.__traceback__.tb_next.tb_next)  # without this file's frames
        sys.excepthook(type(error), error, error.__traceback__)
        code = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            code = 120
    os._exit(code)


if __name__ == "__main__":
    forks.folder, *numbers = sys.argv[1:]
    subprocess.Popen = ForkingPopen
    gc.set_threshold(50_000)
    *sockets, of_triton = [socket.socket(fileno=int(number)) for number in numbers]
    if os.fork():
        of_triton.close()
        become(*serve_each_kind(sockets, [prepare_scripts, prepare_commands, prepare_torch]))
    else:
        for one in sockets:
            one.close()
        become(*serve_each_kind([of_triton], [prepare_triton]))
    run_and_exit(sys.orig_argv[1:])
