"""`kernelgauge upload`"""

from __future__ import annotations

from typing import Annotated

import typer

from kernelgauge.errors import UserError
from kernelgauge_cli import options

app = typer.Typer()


@app.command()
def upload(
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE", help="Run documents, one or one a line; - is standard input."),
    ] = None,
    redirect: Annotated[
        bool,
        typer.Option("--redirect", help="Send the spool to --server, and --project if given, wherever it was bound."),
    ] = False,
    server: options.ServerOption = None,
    project: options.ProjectOption = None,
    token: options.TokenOption = None,
    spool: options.SpoolOption = None,
) -> None:
    """Send run documents; with no file, what is left in the spool."""
    from kernelgauge_cli.upload_steps import upload_files, upload_spool
    from kernelgauge_runners.context.settings import load_settings
    from kernelgauge_runners.delivery.destination import Access
    from kernelgauge_runners.delivery.spool import Spool

    if redirect and (files or not server):
        raise UserError("--redirect sends the spool to another server, so it needs --server and takes no file.")
    settings = load_settings()
    store, access = Spool.at(spool or settings.spool), Access(server or None, token)
    if files:
        upload_files(files, store, access, project, settings)
    else:
        upload_spool(store, access, project, redirect)
