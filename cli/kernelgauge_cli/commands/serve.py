"""`kernelgauge serve`."""

from __future__ import annotations

import signal
from contextlib import closing, suppress
from typing import Annotated

import typer

from kernelgauge_cli.options import DEFAULT_DATABASE, DatabaseOption

app = typer.Typer()


@app.command()
def serve(
    db: DatabaseOption = DEFAULT_DATABASE,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Anything but loopback needs a token first.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 8000,
    public_url: Annotated[
        str | None,
        typer.Option(
            envvar="KERNELGAUGE_PUBLIC_URL", metavar="URL", help="Where people reach it, with any path prefix."
        ),
    ] = None,
    digest_seconds: Annotated[
        int,
        typer.Option(
            envvar="KERNELGAUGE_DIGEST_SECONDS",
            metavar="SECONDS",
            min=0,
            max=86_400,
            help="How long a commit's notification waits for more alerts.",
        ),
    ] = 60,
    allow_private_destinations: Annotated[
        bool,
        typer.Option(
            "--allow-private-destinations",
            envvar="KERNELGAUGE_ALLOW_PRIVATE_DESTINATIONS",
            help="Let notifications go to private addresses, and through a proxy.",
        ),
    ] = False,
) -> None:
    """Migrate the database, then serve the API and the dashboard."""
    from kernelgauge_cli.server import build_server, calm_garbage_collector, listen, url_of
    from kernelgauge_service.actions.notifications.worker import NotifyOptions
    from kernelgauge_service.app.middleware import check_public_url
    from kernelgauge_service.app.monitoring import log_to_stderr
    from kernelgauge_service.storage.migrate import open_database

    public_url = check_public_url(public_url) if public_url else None
    with closing(open_database(db)) as database, listen(database, host, port) as listener:
        server = build_server(database, public_url, NotifyOptions(digest_seconds, allow_private_destinations))
        log_to_stderr()
        calm_garbage_collector()
        # Once uvicorn has shut down it raises the signal again, which must still close the database.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        print(f"Serving {database} at {url_of(listener)}", flush=True)
        with suppress(KeyboardInterrupt):
            server.run([listener])
