"""Spares a server in a thread the work that is the same for each: migrations, routes and compiled SQL."""

import asyncio
import tempfile
import threading
from functools import cache
from pathlib import Path

import uvicorn
from sqlalchemy import event

from kernelgauge_service.app.factory import _lifespan
from kernelgauge_service.storage.database import Database
from kernelgauge_service.storage.migrate import open_database

_routes = []
_descriptions = {}
_dialects = {}
_compiled_sql = {}


def share_routes(app):
    """FastAPI analyses a route at its first use. Routes hold no state: they find it through the request."""
    _routes[:] = app.router.routes[:] = _routes or app.router.routes
    app.router.lifespan_context = _lifespan  # without FastAPI's walk through every dependency
    app.openapi = _descriptions.setdefault("openapi", app.openapi)
    return app


class QuickServer(uvicorn.Server):
    """Stops as soon as `stopping` is set, without uvicorn's pauses."""

    def __init__(self, config):
        super().__init__(config)
        self.stopping = threading.Event()
        share_routes(config.app)

    async def main_loop(self):
        await self.on_tick(0)
        await asyncio.to_thread(self.stopping.wait)

    async def shutdown(self, sockets=None):
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.shutdown()
        if self.server_state.tasks:
            await asyncio.wait(self.server_state.tasks, timeout=self.config.timeout_graceful_shutdown)
        await self.lifespan.shutdown()


def open_quickly(url):
    """Like `open_database`. A new SQLite file starts as a copy of a migrated one."""
    database = Database(url)
    if database.file and not database.file.exists():
        database.file.write_bytes(_migrated_sqlite())
    else:
        open_database(url).close()
    engine = database._engine
    if database.is_sqlite:
        event.listen(engine, "connect", _skip_fsync)
    engine.connect().close()  # a dialect learns about its database at the first connection
    engine.dialect = _dialects.setdefault(engine.name, engine.dialect)  # it is a part of the cache's key
    engine.update_execution_options(compiled_cache=_compiled_sql)
    return database


def _skip_fsync(connection, _record):
    connection.execute("PRAGMA synchronous = OFF")


@cache
def _migrated_sqlite():
    with tempfile.TemporaryDirectory() as folder:
        open_database(f"sqlite:///{folder}/empty.db").close()
        return Path(folder, "empty.db").read_bytes()
