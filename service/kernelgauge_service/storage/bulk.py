"""Many rows at once, within both databases' limits on bound values."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import ARRAY, ColumnElement, Connection, Select, Table, any_, literal
from sqlalchemy.exc import DBAPIError

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Item = TypeVar("_Item")

_CHUNK = 900  # old SQLite builds stop at 999


def chunks(items: Iterable[_Item], size: int = _CHUNK) -> Iterator[list[_Item]]:
    """Pieces that fit an `IN` list."""
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def rows_among(
    connection: Connection, query: Select[Unpack[tuple[Any, ...]]], column: ColumnElement[Any], values: Iterable[object]
) -> Sequence[Any]:
    """The rows whose `column` is one of `values`. The query's order holds only if it is that of the values."""
    if connection.dialect.name == "sqlite":
        return [row for chunk in chunks(values) for row in connection.execute(query.where(column.in_(chunk))).all()]
    # An IN list of each length would be another statement to render, parse and plan.
    wanted = list(values)
    return connection.execute(query.where(column == any_(literal(wanted, ARRAY(column.type))))).all() if wanted else []


def read_blobs(connection: Connection, table: Table, ids: Iterable[int]) -> Iterable[Sequence[Any]]:
    """Rows of a table that holds an id and large bytes, which PostgreSQL would otherwise send as hexadecimal text."""
    key = next(iter(table.primary_key))
    if connection.dialect.name == "sqlite":
        return rows_among(connection, table.select(), key, ids)
    with _postgres_cursor(connection) as cursor:
        return list(cursor.execute(f"SELECT * FROM {table.name} WHERE {key.name} = ANY(%s)", [list(ids)], binary=True))


def insert_rows(connection: Connection, table: Table, columns: Sequence[str], rows: Collection[Sequence[Any]]) -> None:
    """Insert tuples of numbers, text and bytes. They go straight to the driver: column types convert nothing."""
    if not rows:
        return
    quote = connection.dialect.identifier_preparer.quote
    target = f"{quote(table.name)} ({', '.join(map(quote, columns))})"
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({', '.join('?' * len(columns))})", list(rows))
        return
    with _postgres_cursor(connection) as cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


@contextmanager
def _postgres_cursor(connection: Connection) -> Iterator[Any]:
    """The driver's own, with its errors raised as SQLAlchemy's."""
    driver_error = connection.dialect.loaded_dbapi.Error
    try:
        with connection.connection.cursor() as cursor:  # type: ignore[attr-defined]
            yield cursor
    except driver_error as error:
        raise DBAPIError.instance(None, None, error, driver_error) from error
