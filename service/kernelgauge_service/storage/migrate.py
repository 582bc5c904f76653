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


def open_database(url: str, *, must_exist: bool = False) -> Database:
    """Open and migrate a database. With `must_exist`, a mistyped URL is refused instead of creating a new one."""
    database = Database(url)
    if must_exist and database.file and not database.file.exists():
        raise UserError(f"There is no database {database}.")
    try:
        with database.write() as connection:
            hold_lock(connection, "migrate")
            _upgrade(connection, str(database), must_exist)
    except DBAPIError as error:
        database.close()
        raise UserError(f"Cannot open the database {database}: {describe_failure(error)}.") from error
    except UserError:
        database.close()
        raise
    return database


def _upgrade(connection: Connection, name: str, must_exist: bool) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("kernelgauge_migrations")).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    current = set(MigrationContext.configure(connection).get_current_heads())
    if must_exist and not current:
        raise UserError(f"The database {name} has no kernelgauge tables.")
    if current - known and not inspect(connection).has_table("run_vectors"):
        raise UserError(f"The database {name} belongs to another program.")
    if current - known:
        raise UserError(f"The database {name} was written by a newer kernelgauge; upgrade this one to open it.")
    command.upgrade(config, "head")
