"""`kernelgauge serve`"""

from __future__ import annotations

import signal
from contextlib import suppress
from typing import Annotated

from typer.core import TyperCommand

from kernelgauge_cli.options import DEFAULT_DATABASE, Database, option
from kernelgauge_cli.parsing import App

app = App()


@app.command(cls=TyperCommand)  # the last of two values counts, so that flags can override a container's own
def serve(
    db: Database = DEFAULT_DATABASE,
    host: Annotated[
        str, option("--host", "ADDRESS", "The address to listen on. For any but loopback, create a token first.")
    ] = "127.0.0.1",
    port: Annotated[int, option("--port", "N", "The port to listen on; 0 picks a free one.", min=0, max=65535)] = 8000,
    public_url: Annotated[
        str | None,
        option(
            "--public-url",
            "URL",
            "The URL at which people reach the server, with any path prefix.",
            envvar="KERNELGAUGE_PUBLIC_URL",
        ),
    ] = None,
    digest_seconds: Annotated[
        int,
        option(
            "--digest-seconds",
            "SECONDS",
            "How long a commit's notification waits for more alerts.",
            envvar="KERNELGAUGE_DIGEST_SECONDS",
            min=0,
            max=86_400,
        ),
    ] = 60,
    allow_private_destinations: Annotated[
        bool,
        option(
            "--allow-private-destinations",
            None,
            "Let notifications go to private addresses, and through a proxy.",
            envvar="KERNELGAUGE_ALLOW_PRIVATE_DESTINATIONS",
        ),
    ] = False,
) -> None:
    """Migrate the database, then serve the API and the dashboard."""
    from kernelgauge_dashboard import server
    from kernelgauge_service.app.monitoring import log_to_stderr

    def on_listening(database: str, url: str) -> None:
        log_to_stderr()
        server.tune_memory()
        # Once uvicorn has shut down it raises the signal again, which must still close the database.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        print(f"Serving {database} at {url}", flush=True)

    with suppress(KeyboardInterrupt):
        server.serve(
            db,
            host=host,
            port=port,
            public_url=public_url,
            digest_seconds=digest_seconds,
            allow_private_destinations=allow_private_destinations,
            on_listening=on_listening,
        )
