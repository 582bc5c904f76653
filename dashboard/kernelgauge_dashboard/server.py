"""Runs the server: the service, with the dashboard mounted on it, on uvicorn."""

from __future__ import annotations

import ctypes
import gc
import os
import platform
import socket
from collections.abc import Callable
from contextlib import closing

import uvicorn
from fastapi import FastAPI

from kernelgauge.errors import UserError
from kernelgauge_dashboard.app import mount_dashboard
from kernelgauge_service.actions.notifications.worker import NotifyOptions
from kernelgauge_service.app.auth import is_loopback
from kernelgauge_service.app.factory import create_app
from kernelgauge_service.app.middleware import check_public_url
from kernelgauge_service.catalog.access import has_ever_had_a_token
from kernelgauge_service.storage.database import Database
from kernelgauge_service.storage.migrate import open_database

_M_ARENA_MAX = -8  # from glibc's malloc.h


def serve(
    database_url: str,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    public_url: str | None = None,
    digest_seconds: int = 60,
    allow_private_destinations: bool = False,
    on_listening: Callable[[str, str], None] | None = None,
) -> None:
    """Migrate the database, then serve until a signal comes.

    `on_listening` gets the database's name and the server's URL. A notebook's main thread has an event loop of its own,
    so there call this in another thread.
    """
    public_url = check_public_url(public_url) if public_url else None
    with closing(open_database(database_url)) as database, listen(database, host, port) as listener:
        server = build_server(database, public_url, NotifyOptions(digest_seconds, allow_private_destinations))
        if on_listening:
            on_listening(str(database), url_of(listener))
        server.run([listener])


def build_app(database: Database, public_url: str | None = None, notify: NotifyOptions | None = None) -> FastAPI:
    app = create_app(database, public_url, notify)
    mount_dashboard(app)
    return app


def listen(database: Database, host: str, port: int) -> socket.socket:
    with database.read() as connection:
        if not is_loopback(host) and not has_ever_had_a_token(connection):
            raise UserError(
                f"A server with no token listens only on loopback, not on {host}; "
                "first run `kernelgauge token create --role admin` on the same database."
            )
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # the latter for a name that cannot be encoded
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number) if number > 0 else "there is no such host"
        raise UserError(f"Cannot listen on {host}, port {port}: {reason}.") from error
    # Connections inherit this. Without it a kept-alive one waits 40 ms for each answer.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def build_server(
    database: Database, public_url: str | None = None, notify: NotifyOptions | None = None
) -> uvicorn.Server:
    app = build_app(database, public_url, notify)
    return uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=20))


def tune_memory() -> None:
    """Set the process's allocator and garbage collector for a server. Call it before the server's threads start."""
    if platform.libc_ver()[0] == "glibc":
        # With an arena for each thread, what one has freed is of no use to the others, and their peaks add up.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    # Collect less often, and never the libraries' own objects. Rescanning them costs a third of a run's ingest.
    gc.collect()
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)
