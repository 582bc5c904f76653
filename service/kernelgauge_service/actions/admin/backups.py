"""Backs up and restores a whole database. A backup is always a SQLite file, so migrations bring old ones up to date."""

from __future__ import annotations

import shutil
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import URL, Connection, Table, func, insert, select, text

from kernelgauge.errors import UserError
from kernelgauge.text import counted
from kernelgauge_service.catalog.audit import Actor, log_change
from kernelgauge_service.storage.bulk import insert_rows
from kernelgauge_service.storage.database import Database, hold_lock
from kernelgauge_service.storage.migrate import open_database
from kernelgauge_service.storage.tables import measurements, metadata, runs

_ROWS_AT_ONCE = 20_000
_LARGE_ROWS_AT_ONCE = 100  # a run's vector, or an alert's cells, can take megabytes


def write_backup(database: Database, path: Path) -> int:
    """Copy everything as of one moment to a new file, and return the number of runs."""
    if path.exists():
        raise UserError(f"{path} exists already, and is not overwritten.")
    with TemporaryDirectory(dir=path.parent, prefix=".kernelgauge-") as folder:
        draft = Path(folder) / "backup.db"
        with closing(_open_file(draft)) as target:
            _write_in_place(target)
            with database.read() as source, target.write() as destination:
                run_count = _copy(source, destination)
        draft.chmod(0o600)  # it holds the secrets of notification destinations
        draft.replace(path)
    return run_count


def read_backup(database: Database, path: Path, by: Actor) -> int:
    """Fill an empty database, wholly or not at all, and return the number of runs."""
    if not path.is_file() or not path.stat().st_size:
        raise UserError(f"There is no backup at {path}.")
    if Path(f"{path}-wal").exists():
        raise UserError(f"{path} is in use, or was not closed; copy it with `kernelgauge db backup`.")
    # Opening a file migrates it, and a backup should stay as it is.
    with TemporaryDirectory() as folder:
        try:
            copy = _open_file(shutil.copyfile(path, Path(folder) / path.name), must_exist=True)
        except UserError as error:
            raise UserError(str(error).replace(f"sqlite:///{folder}/{path.name}", str(path))) from error
        with closing(copy), copy.read() as source, database.write() as destination:
            hold_lock(destination, "migrate")
            for table in metadata.sorted_tables:
                if destination.execute(select(table).limit(1)).first():
                    raise UserError(f"The database {database} already has {table.name}; import into an empty one.")
            run_count = _copy(source, destination)
            summary = f"Restored the database from {path.name!r}, with {counted(run_count, 'run')}."
            log_change(destination, by, None, "database.imported", summary, file=path.name, runs=run_count)
            return run_count


def _open_file(path: Path, *, must_exist: bool = False) -> Database:
    return open_database(URL.create("sqlite", database=str(path)).render_as_string(), must_exist=must_exist)


def _write_in_place(database: Database) -> None:
    """Turn the write-ahead log off. It needs twice the space, and a disk that fills at its checkpoint is silent."""
    with database.read() as connection:
        connection.rollback()  # the mode cannot change inside a transaction
        connection.exec_driver_sql("PRAGMA journal_mode = DELETE")


def _copy(source: Connection, destination: Connection) -> int:
    for table in metadata.sorted_tables:
        size = _ROWS_AT_ONCE if table is measurements else _LARGE_ROWS_AT_ONCE
        for rows in source.execute(select(table).execution_options(yield_per=size)).partitions():
            if table is measurements:  # nearly all rows, and of plain types
                insert_rows(destination, table, table.c.keys(), [tuple(row) for row in rows])
            else:
                destination.execute(insert(table), [dict(row._mapping) for row in rows])
        _continue_ids(source, destination, table)
    return int(destination.execute(select(func.count()).select_from(runs)).scalar_one())


def _continue_ids(source: Connection, destination: Connection, table: Table) -> None:
    """Go on after the last id that the source gave out, whose row may have been deleted since."""
    if (column := table.autoincrement_column) is None:
        return
    sequence = func.pg_get_serial_sequence(table.name, column.name)
    if source.dialect.name == "postgresql":
        given = source.scalar(select(func.pg_sequence_last_value(sequence)))
    else:
        given = source.scalar(text("SELECT seq FROM sqlite_sequence WHERE name = :name"), {"name": table.name})
    if not (last := max(given or 0, source.scalar(select(func.max(column))) or 0)):
        return
    if destination.dialect.name == "postgresql":
        destination.execute(select(func.setval(sequence, last)))
    elif table.dialect_options["sqlite"]["autoincrement"]:
        destination.execute(text("DELETE FROM sqlite_sequence WHERE name = :name"), {"name": table.name})
        destination.execute(
            text("INSERT INTO sqlite_sequence VALUES (:name, :last)"), {"name": table.name, "last": last}
        )
