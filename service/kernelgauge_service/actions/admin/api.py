"""What `kernelgauge db` and `kernelgauge token` do. They work on the database itself, so they need no token."""

from __future__ import annotations

import getpass
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import NamedTuple

from sqlalchemy.exc import DBAPIError

from kernelgauge.errors import UserError
from kernelgauge.text import counted
from kernelgauge_service.actions.admin import pruning, tokens
from kernelgauge_service.actions.admin.backups import read_backup, write_backup
from kernelgauge_service.catalog import access
from kernelgauge_service.catalog.audit import log_change
from kernelgauge_service.storage.database import Database, describe_failure
from kernelgauge_service.storage.migrate import open_database


class Restored(NamedTuple):
    """How many runs were imported, and the database's name without its password."""

    run_count: int
    database: str


class NewToken(NamedTuple):
    """A token's secret, which cannot be shown again, and the file or name of the database that has it."""

    secret: str
    database: str


def back_up_database(url: str, file: str | Path) -> int:
    """Write everything, as of one moment, to a new SQLite file, and return the number of runs."""
    with _opened(url) as database:
        return write_backup(database, Path(file))


def restore_database(url: str, file: str | Path) -> Restored:
    """Fill an empty database from a backup."""
    with _opened(url, must_exist=False) as database:
        return Restored(read_backup(database, Path(file), _operator()), str(database))


def prune_database(
    url: str, *, sample_days: int = 90, pull_request_days: int = 30, compact: bool = False, dry_run: bool = False
) -> pruning.Pruning:
    """Drop old raw samples and the runs of stale pull requests, and return which runs that affects."""
    now = datetime.now(timezone.utc)
    with _opened(url) as database:
        with database.read() as connection:
            plan = pruning.plan_pruning(
                connection,
                samples_before=now - timedelta(sample_days),
                pull_requests_before=now - timedelta(pull_request_days),
            )
        if not dry_run:
            _log_pruning(database, plan)
            pruning.prune(database, plan)
            if compact:
                database.compact()
    return plan


def create_token(url: str, role: str, *, project: str | None = None, name: str | None = None) -> NewToken:
    with _opened(url, must_exist=False) as database, database.write() as connection:
        wanted = tokens.NewToken.model_construct(role=role, project=project, name=name)
        secret = tokens.issue_token(connection, _operator(), wanted).secret
    return NewToken(secret, str(database.file or database))


def list_tokens(url: str) -> list[access.Token]:
    with _opened(url) as database, database.read() as connection:
        return access.list_tokens(connection)


def revoke_token(url: str, token_id: int) -> None:
    with _opened(url) as database, database.write() as connection:
        tokens.withdraw_token(connection, _operator(), token_id)


def _operator() -> access.Caller:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return access.Caller(login=getpass.getuser())
    return access.Caller(login="somebody")


def _log_pruning(database: Database, plan: pruning.Pruning) -> None:
    """It takes many transactions, and may be stopped after any, so it is logged as it begins."""
    runs, samples = len(plan.to_delete), len(plan.to_lose_samples)
    if runs or samples:
        summary = f"Began to prune {counted(runs, 'pull-request run')}, and the samples of {counted(samples, 'run')}."
        with database.write() as connection:
            log_change(connection, _operator(), None, "database.pruned", summary, runs=runs, samples=samples)


@contextmanager
def _opened(url: str, *, must_exist: bool = True) -> Iterator[Database]:
    with closing(open_database(url, must_exist=must_exist)) as database:
        try:
            yield database
        except DBAPIError as error:
            raise UserError(f"The database failed: {describe_failure(error)}.") from error
        except OSError as error:
            raise UserError(f"Cannot use {error.filename or 'a file'}: {error.strerror}.") from error
