"""The service with the dashboard mounted on it, on uvicorn."""

from __future__ import annotations

import gc
import os
import socket

import uvicorn
from fastapi import FastAPI

from kernelgauge.errors import UserError
from kernelgauge_dashboard.app import mount_dashboard
from kernelgauge_service.actions.notifications.worker import NotifyOptions
from kernelgauge_service.app.auth import is_loopback
from kernelgauge_service.app.factory import create_app
from kernelgauge_service.catalog.access import has_ever_had_a_token
from kernelgauge_service.storage.database import Database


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


def calm_garbage_collector() -> None:
    """A run makes objects by the hundred thousand, and rescanning the libraries' own each time costs a third."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)
