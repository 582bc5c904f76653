"""`kernelgauge serve`."""

from __future__ import annotations

import logging
from contextlib import closing, suppress
from typing import Annotated

import typer

from kernelgauge_cli.options import DEFAULT_DATABASE, DatabaseOption

app = typer.Typer()


@app.command()
def serve(
    db: DatabaseOption = DEFAULT_DATABASE,
    host: Annotated[str, typer.Option(help="Anything but loopback needs a token first.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
) -> None:
    """Migrate the database, then serve the API and the dashboard."""
    from kernelgauge_cli.server import build_server, listen, url_of
    from kernelgauge_service.storage.migrate import open_database

    with closing(open_database(db)) as database, listen(database, host, port) as listener:
        server = build_server(database)
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
        print(f"Serving {database} at {url_of(listener)}", flush=True)
        with suppress(KeyboardInterrupt):
            server.run([listener])
