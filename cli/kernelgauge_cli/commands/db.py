"""`kernelgauge db`."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Annotated

import typer

from kernelgauge.wording import counted
from kernelgauge_cli.databases import opened
from kernelgauge_cli.options import DEFAULT_DATABASE, DatabaseOption

app = typer.Typer(name="db", help="Back up, move and prune the database.", no_args_is_help=True)

_LONGEST_DAYS = 36_500


@app.command("export", help="The same as backup: its file imports into either kind of database.")
@app.command()
def backup(file: Path, db: DatabaseOption = DEFAULT_DATABASE) -> None:
    """Write everything, as of one moment, to a new SQLite file. The server can keep running."""
    from kernelgauge_service.actions.admin.snapshots import write_snapshot

    with opened(db) as database:
        print(f"Wrote {counted(write_snapshot(database, file), 'run')} to {file}.")


@app.command("import")
def import_(file: Path, db: DatabaseOption = DEFAULT_DATABASE) -> None:
    """Fill an empty database from a backup or export."""
    from kernelgauge_service.actions.admin.snapshots import read_snapshot

    with opened(db, must_exist=False) as database:
        print(f"Imported {counted(read_snapshot(database, file), 'run')} into {database}.")


@app.command()
def prune(
    sample_days: Annotated[
        int, typer.Option(metavar="DAYS", min=0, max=_LONGEST_DAYS, help="Keep raw samples this long.")
    ] = 90,
    pull_request_days: Annotated[
        int,
        typer.Option(
            metavar="DAYS", min=0, max=_LONGEST_DAYS, help="Keep a pull request's runs this long after its last one."
        ),
    ] = 30,
    compact: Annotated[bool, typer.Option("--compact", help="Then shrink the files; writes wait meanwhile.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    db: DatabaseOption = DEFAULT_DATABASE,
) -> None:
    """Drop old raw samples and stale pull-request runs. Values and alerts stay."""
    from kernelgauge_service.actions.admin import pruning

    now = datetime.now(timezone.utc)
    with opened(db) as database:
        with database.read() as connection:
            plan = pruning.plan_pruning(
                connection,
                samples_before=now - timedelta(sample_days),
                pull_requests_before=now - timedelta(pull_request_days),
            )
        if not dry_run:
            pruning.prune(database, plan)
            if compact:
                database.compact()
    print(
        f"{'Would drop' if dry_run else 'Dropped'} {counted(len(plan.to_delete), 'pull-request run')} "
        f"and the samples of {counted(len(plan.to_lose_samples), 'run')}."
    )
