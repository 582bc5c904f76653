"""Parameters that several routes take: filters, paging and the format of a download."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args, get_origin

from fastapi import Depends, Path, Query, Request, Response
from fastapi.dependencies.models import Dependant
from starlette.convertors import PathConvertor, register_url_convertor

from kernelgauge.text import csv_table, markdown_table
from kernelgauge_service.errors import RefusalError
from kernelgauge_service.paging import Paging
from kernelgauge_service.storage.tables import LARGEST_ID

GpuFilter = Annotated[str | None, Query(description="A GPU's name, or a part that only one name has.")]
BenchmarkFilter = Annotated[str | None, Query(description="A benchmark's name.")]
CommitFilter = Annotated[str | None, Query(description="A sha, a prefix of one, a branch, a tag or `#12`.")]
BranchChoice = Annotated[str | None, Query(description="The default branch unless given.")]
NumberFilter = Annotated[int | None, Query(ge=0, le=LARGEST_ID)]
PathId = Annotated[int, Path(ge=0, le=LARGEST_ID)]

Format = Literal["json", "csv", "markdown"]
FormatChoice = Annotated[Format, Query(description="CSV and Markdown are not paged.")]

_MEDIA_TYPES = {"csv": "text/csv", "markdown": "text/markdown"}
_SUFFIXES = {"csv": "csv", "markdown": "md"}

OTHER_FORMATS: dict[int | str, dict[str, Any]] = {
    200: {"content": {media_type: {"schema": {"type": "string"}} for media_type in _MEDIA_TYPES.values()}}
}


class _AnyText(PathConvertor):
    regex = r"[\s\S]+"  # `path` stops at a line break


ANY_TEXT = "text"  # `{name:text}` ends a route's path, and takes any name: slashes too
register_url_convertor(ANY_TEXT, _AnyText())


def refuse_unknown_parameters(request: Request) -> None:
    """Refuse a query parameter or a second value that the route would ignore, and so answer another question."""
    known = _query_parameters(request.scope["route"].dependant) if request.query_params else {}
    for name in (name for name in request.query_params if name not in known):
        nearest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0)
        hint = f"The nearest is {nearest[0]!r}; it takes {', '.join(sorted(known))}" if nearest else "It takes none"
        raise RefusalError(422, f"This route has no parameter {name[:100]!r}. {hint}.", field=name[:100])
    for name in (name for name in request.query_params if len({*request.query_params.getlist(name)}) > 1):
        if list not in map(get_origin, (known[name], *get_args(known[name]))):
            raise RefusalError(422, f"This route takes one {name} at a time.", field=name)


def _query_parameters(dependant: Dependant) -> dict[str, object]:
    """The type of each, by its name."""
    inherited = {name: kind for one in dependant.dependencies for name, kind in _query_parameters(one).items()}
    return inherited | {one.alias: one.field_info.annotation for one in dependant.query_params}


async def _paging(
    limit: Annotated[int, Query(ge=1, le=1000)] = Paging.limit,
    cursor: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
) -> Paging:
    return Paging(limit, cursor)


PagingDep = Annotated[Paging, Depends(_paging)]


def download_headers(name: str) -> dict[str, str]:
    """The headers of a file to save. Its `name` must never be a user's text."""
    return {"Content-Disposition": f'attachment; filename="{name}"', "X-Content-Type-Options": "nosniff"}


def download(text: str, format: Format, stem: str) -> Response:
    """Answer with a file. `stem` goes into a header, so it must never be a user's text."""
    return Response(text, media_type=_MEDIA_TYPES[format], headers=download_headers(f"{stem}.{_SUFFIXES[format]}"))


def download_table(items: Sequence[object], columns: Sequence[str], format: Format, stem: str) -> Response:
    """Answer with a table that has one row for each item, and one column for each of the attributes named."""
    rows = ([getattr(item, column) for column in columns] for item in items)
    return download((csv_table if format == "csv" else markdown_table)(columns, rows), format, stem)
