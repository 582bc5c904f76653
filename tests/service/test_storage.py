import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from kernelgauge.errors import UserError
from kernelgauge_service.storage.migrate import open_database
from kernelgauge_service.storage.tables import metadata
from tests.support.commands import kernelgauge


def test_the_migrations_match_the_tables(database_url):
    with closing(open_database(database_url)) as database, database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_sqlite_uses_a_write_ahead_log(tmp_path):
    open_database(f"sqlite:///{tmp_path}/a.db").close()
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_processes_started_together_migrate_once(database_url):
    with ThreadPoolExecutor() as pool:
        starts = [pool.submit(kernelgauge, "token", "create", "--role", "reader", "--db", database_url) for _ in "123"]
    for finished in (start.result() for start in starts):
        assert finished.returncode == 0, finished.stderr
        assert re.fullmatch(r"This token is for the server that uses \S+\n", finished.stderr)


def test_a_newer_database_is_refused(database_url):
    with closing(open_database(database_url)) as database, database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")

    with pytest.raises(UserError, match="newer kernelgauge"):
        open_database(database_url)


def test_a_sqlite_without_returning_is_refused_before_a_file_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(UserError, match=r"SQLite 3\.35 or later is needed, and this Python has 3\.34\.1"):
        open_database(f"sqlite:///{tmp_path}/new.db")
    assert not list(tmp_path.iterdir())
