"""`kernelgauge token`. It works on the database itself, so the first token needs no other."""

from __future__ import annotations

from typing import Annotated

import typer

from kernelgauge_cli.databases import opened
from kernelgauge_cli.options import DEFAULT_DATABASE, DatabaseOption, only_one
from kernelgauge_cli.terminal import note

app = typer.Typer(name="token", help="Create, list and revoke access tokens.", no_args_is_help=True)


@app.command()
def create(
    roles: Annotated[
        list[str],
        typer.Option("--role", metavar="ROLE", help="reader, contributor, writer, agent, maintainer or admin."),
    ],
    projects: Annotated[
        list[str] | None, typer.Option("--project", metavar="NAME", help="Limit the token to this project.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Who or what holds it; shown in audit trails.")
    ] = None,
    db: DatabaseOption = DEFAULT_DATABASE,
) -> None:
    """Print a new token. From the first one on, the server needs a token."""
    from kernelgauge_service.catalog.access import create_token

    role, project = only_one("--role", roles) or "", only_one("--project", projects)
    with opened(db, must_exist=False) as database, database.write() as connection:
        secret = create_token(connection, role, project=project, name=name)
    print(secret)
    # In the wrong folder, the default URL makes a new database and leaves the server's own one open.
    note(f"This token is for the server that uses {database.file or database}.")


@app.command("list")
def list_(db: DatabaseOption = DEFAULT_DATABASE) -> None:
    """Show the tokens, without their secrets."""
    from rich.console import Console
    from rich.table import Table

    from kernelgauge_service.catalog.access import list_tokens

    table = Table("id", "name", "role", "project", "created", "revoked", box=None)
    with opened(db) as database, database.read() as connection:
        for token in list_tokens(connection):
            dates = (f"{moment:%Y-%m-%d}" if moment else "" for moment in (token.created_at, token.revoked_at))
            table.add_row(str(token.id), token.name, token.role, token.project or "(all)", *dates)
    Console(markup=False, emoji=False).print(table)


@app.command()
def revoke(
    token_id: Annotated[int, typer.Argument(metavar="ID", help="From `kernelgauge token list`.")],
    db: DatabaseOption = DEFAULT_DATABASE,
) -> None:
    """Revoke a token, and the browser sessions made with it."""
    from kernelgauge_service.catalog.access import revoke_token

    with opened(db) as database, database.write() as connection:
        revoke_token(connection, token_id)
    print(f"Token {token_id} is revoked.")
