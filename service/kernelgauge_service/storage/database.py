"""Transactions that behave alike on SQLite and PostgreSQL."""

from __future__ import annotations

import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, func, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, InternalError, OperationalError
from tenacity import retry, retry_if_exception_message, retry_if_exception_type, stop_after_delay, wait_fixed

from kernelgauge.errors import UserError

__all__ = ["DATABASE_OUTAGES", "Connection", "Database", "describe_failure", "hold_lock"]

_SQLITE_BUSY_SECONDS = 60
# Above the web server's 40 threads, so that no request waits for a connection.
_POOL = {"pool_size": 8, "max_overflow": 40}

# The last is a PostgreSQL that has turned read-only, as in a failover or when a hosted one's disk is nearly full.
DATABASE_OUTAGES = (OperationalError, InterfaceError, InternalError)


class Database:
    """A SQLite or PostgreSQL database. `open_database` makes one whose tables are up to date."""

    def __init__(self, url: str) -> None:
        self.url = _parse_url(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.file = Path(str(self.url.database)).absolute() if self.is_sqlite else None
        try:
            self._engine = _sqlite_engine(self.url) if self.is_sqlite else _postgres_engine(self.url)
        except (ArgumentError, TypeError, ValueError) as error:
            raise UserError(f"The database URL has a bad option: {str(error).rstrip('.')}.") from None
        # SQLite's own waiting polls and is unfair, so this process's writers queue here.
        self._writer = threading.Lock() if self.is_sqlite else nullcontext()

    def __str__(self) -> str:
        return self.url.set(query={}).render_as_string(hide_password=True)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A transaction that only reads, and whose queries all see the same snapshot."""
        with self._engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that commits unless the block raises. Do not nest them."""
        with self._writer, self._engine.begin() as connection:
            if self.is_sqlite:
                # A read that turns into a write would fail at once instead of waiting.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def compact(self) -> None:
        """Give free space back to the file system."""
        with self._writer, self._engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("VACUUM")
                # The new copy is in the log, which would stay that large for as long as a server has the file open.
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
            else:
                connection.execution_options(isolation_level="AUTOCOMMIT")
                connection.exec_driver_sql("VACUUM (FULL, ANALYZE)")

    def close(self) -> None:
        self._engine.dispose()


def hold_lock(connection: Connection, name: str) -> None:
    """Keep other writers that ask for `name` waiting until this transaction ends. SQLite has one writer anyway."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(zlib.crc32(name.encode()))))


def describe_failure(error: DBAPIError) -> str:
    """The driver's reason for a failure, without the statement and its values."""
    return next(iter(str(error.orig).splitlines()), type(error.orig).__name__).rstrip(".")


def _parse_url(text: str) -> URL:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise UserError(
            "The database must be a URL such as sqlite:///kernelgauge.db or postgresql://user@host/name."
        ) from None
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername not in ("sqlite", "sqlite+pysqlite"):
        raise UserError(f"The database URL must start with sqlite:// or postgresql://, not {url.drivername}://.")
    if url.host or url.database in (None, "", ":memory:"):
        raise UserError("A SQLite database must be a file, as in sqlite:///kernelgauge.db or sqlite:////data/kg.db.")
    if not (folder := Path(str(url.database)).parent).is_dir():
        raise UserError(f"The database's folder {folder} does not exist.")
    return url


def _postgres_engine(url: URL) -> Engine:
    defaults = {"connect_timeout": "10", "client_encoding": "utf8"}
    return create_engine(url.set(query={**defaults, **url.query}), pool_pre_ping=True, hide_parameters=True, **_POOL)


def _sqlite_engine(url: URL) -> Engine:
    if sqlite3.sqlite_version_info < (3, 35):  # for RETURNING
        found = ".".join(map(str, sqlite3.sqlite_version_info))
        raise UserError(f"SQLite 3.35 or later is needed, and this Python has {found}; use a newer one, or PostgreSQL.")
    # With no isolation level the driver leaves BEGIN to us.
    arguments = {"timeout": _SQLITE_BUSY_SECONDS, "isolation_level": None}
    engine = create_engine(url, connect_args=arguments, hide_parameters=True, **_POOL)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: Any) -> None:
        _use_write_ahead_log(connection)
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA foreign_keys = ON")

    return engine


# When two processes switch a new file at once, one is refused without the usual wait.
# The text is SQLite's own: before Python 3.11 its errors have no code.
@retry(
    retry=retry_if_exception_type(sqlite3.OperationalError) & retry_if_exception_message(match=".*locked"),
    wait=wait_fixed(0.05),
    stop=stop_after_delay(_SQLITE_BUSY_SECONDS),
    reraise=True,
)
def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
