"""What the commands that ask a server questions share: their options, the connection and the tables."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernelgauge.errors import UserError
from kernelgauge_cli.terminal import printable

if TYPE_CHECKING:
    from kernelgauge.client import Client

_GIT_EXPRESSION = re.compile(r"^HEAD$|[~^@]")


class Format(str, Enum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"


FormatOption = Annotated[Format | None, typer.Option("--format", help="A table unless given.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Short for --format json.")]
GpuOption = Annotated[
    list[str] | None,
    typer.Option("--gpu", metavar="NAME", help="Only this GPU model; a unique part of its name will do. Repeatable."),
]
BenchmarkOption = Annotated[
    list[str] | None, typer.Option("--benchmark", metavar="NAME", help="Only this benchmark. Repeatable.")
]


def chosen_format(named: Format | None, as_json: bool) -> Format:
    if as_json and named not in (None, Format.json):
        raise UserError("--json and --format ask for different things; pass one of them.")
    return Format.json if as_json else named or Format.table


def each_combination(**filters: Sequence[str] | None) -> Iterator[dict[str, str | None]]:
    """For a route that takes one value of each."""
    choices: list[Iterable[str | None]] = [dict.fromkeys(values) if values else [None] for values in filters.values()]
    return (dict(zip(filters, values, strict=True)) for values in product(*choices))


@contextmanager
def connect(server: str | None, project: str | None, token: str | None) -> Iterator[Client]:
    from kernelgauge.client import ServerError
    from kernelgauge_runners.context.run_context import local_repository_name
    from kernelgauge_runners.context.settings import load_settings
    from kernelgauge_runners.delivery.destination import require_destination

    destination = require_destination(server, project, token, load_settings(), local_repository_name())
    with destination.client() as client:
        try:
            yield client
        except ServerError as error:
            raise UserError(destination.access.explain(error, destination.server)) from error


def from_git(ref: str) -> str:
    """`HEAD~2` means something only here. Branches and tags are left to the server, whose are the newer."""
    from kernelgauge_runners.context.git import GitError, Repository

    if not _GIT_EXPRESSION.search(ref):
        return ref
    try:
        return Repository.containing(Path.cwd()).resolve(ref) or ref
    except GitError:
        return ref


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], numbers: Collection[str]) -> None:
    """Columns named in `numbers` are aligned right. Lines are never cut: a terminal folds them."""
    from rich.cells import cell_len

    lines = [header, *([printable(text) for text in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in [header, ["-" * width for width in widths], *lines[1:]]:
        gaps = (" " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True))
        padded = (gap + t if name in numbers else t + gap for name, t, gap in zip(header, line, gaps, strict=True))
        print("  ".join(padded).rstrip())
