"""Options that several commands share."""

from __future__ import annotations

from typing import Annotated

import typer

DEFAULT_DATABASE = "sqlite:///kernelgauge.db"

ServerOption = Annotated[
    str | None, typer.Option("--server", envvar="KERNELGAUGE_SERVER", metavar="URL", help="The kernelgauge server.")
]
ProjectOption = Annotated[
    str | None, typer.Option("--project", envvar="KERNELGAUGE_PROJECT", metavar="NAME", help="The project's name.")
]
TokenOption = Annotated[
    str | None,
    typer.Option("--token", envvar="KERNELGAUGE_TOKEN", metavar="TOKEN", help="Safer in the environment than here."),
]
DatabaseOption = Annotated[
    str, typer.Option("--db", envvar="KERNELGAUGE_DB", metavar="URL", help="A SQLite or PostgreSQL URL.")
]
