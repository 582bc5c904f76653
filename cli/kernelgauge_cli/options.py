"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from kernelgauge.errors import UserError

_Value = TypeVar("_Value")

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
SpoolOption = Annotated[
    Path | None,
    typer.Option("--spool", envvar="KERNELGAUGE_SPOOL", metavar="FOLDER", help="Where runs wait to be sent."),
]
OutputOption = Annotated[
    str | None, typer.Option("--output", "-o", metavar="FILE", help="Also write the run document; - prints it.")
]
FilterOption = Annotated[
    list[str] | None,
    typer.Option("--filter", metavar="EXPR", help="Only some cells: 'provider=triton and dim>=4096'. Repeatable."),
]


def joined_filter(expressions: Sequence[str] | None) -> str | None:
    """A cell must match all of them."""
    from kernelgauge_runners.planning.cell_filter import parse_filter

    given = [parse_filter(text).text for text in expressions or () if text]
    return " and ".join(f"({text})" for text in given) if len(given) > 1 else next(iter(given), None)


def only_one(flag: str, values: Sequence[_Value] | None) -> _Value | None:
    """For a flag that looks as if it could be repeated, where keeping just the last would give a wrong result."""
    if len(set(values or ())) > 1:
        raise UserError(f"{flag} takes one value, which holds for the whole command; run it once for each.")
    return values[0] if values else None


class BetterChoice(str, Enum):
    LOWER = "lower"  # str has a method called lower
    HIGHER = "higher"


class PurposeChoice(str, Enum):
    history = "history"
    pull_request = "pull_request"
    local = "local"


_PLACE = "Place in history (detected from git and CI unless given)"

CommitOption = Annotated[
    str | None, typer.Option("--commit", metavar="SHA", help="The commit.", rich_help_panel=_PLACE)
]
BranchOption = Annotated[
    str | None, typer.Option("--branch", metavar="NAME", help="The branch.", rich_help_panel=_PLACE)
]
PullRequestOption = Annotated[
    int | None,
    typer.Option(
        "--pull-request", metavar="N", min=1, max=2**31 - 1, help="The pull request's number.", rich_help_panel=_PLACE
    ),
]
BaseOption = Annotated[
    str | None,
    typer.Option("--base", metavar="SHA", help="The commit that the pull request builds on.", rich_help_panel=_PLACE),
]
PurposeOption = Annotated[
    PurposeChoice | None, typer.Option("--purpose", help="Only history runs form baselines.", rich_help_panel=_PLACE)
]
