"""Opens a database and brings its tables up to date."""

from __future__ import annotations

from importlib.resources import files

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, inspect
from sqlalchemy.exc import DBAPIError

from kernelgauge.errors import UserError
from kernelgauge_service.storage.database import Database, describe_failure, hold_lock


def open_database(url: str) -> Database:
    database = Database(url)
    try:
        with database.write() as connection:
            hold_lock(connection, "migrate")
            _upgrade(connection, str(database))
    except DBAPIError as error:
        database.close()
        raise UserError(f"Cannot open the database {database}: {describe_failure(error)}.") from error
    except UserError:
        database.close()
        raise
    return database


def _upgrade(connection: Connection, name: str) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("kernelgauge_migrations")).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    current = set(MigrationContext.configure(connection).get_current_heads())
    if current - known and not inspect(connection).has_table("run_vectors"):
        raise UserError(f"The database {name} belongs to another program.")
    if current - known:
        raise UserError(f"The database {name} was written by a newer kernelgauge; upgrade this one to open it.")
    command.upgrade(config, "head")
