"""Answers as CSV or Markdown, for routes that take `format`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from fastapi import Query, Response

from kernelgauge.exports import csv_table, markdown_table
from kernelgauge_service.paging import Paging

Format = Literal["json", "csv", "markdown"]
FormatChoice = Annotated[Format, Query(description="CSV and Markdown are not paged.")]

EVERYTHING = Paging(limit=2**31)

_MEDIA_TYPES = {"csv": "text/csv", "markdown": "text/markdown"}
_SUFFIXES = {"csv": "csv", "markdown": "md"}

OTHER_FORMATS: dict[int | str, dict[str, Any]] = {
    200: {"content": {media_type: {"schema": {"type": "string"}} for media_type in _MEDIA_TYPES.values()}}
}


def download(text: str, format: Format, stem: str) -> Response:
    """`stem` goes into a header, so it is never a user's text."""
    headers = {
        "Content-Disposition": f'attachment; filename="{stem}.{_SUFFIXES[format]}"',
        "X-Content-Type-Options": "nosniff",
    }
    return Response(text, media_type=_MEDIA_TYPES[format], headers=headers)


def download_table(items: Sequence[object], columns: Sequence[str], format: Format, stem: str) -> Response:
    """One row for each item, and one column for each of the attributes named."""
    rows = ([getattr(item, column) for column in columns] for item in items)
    return download((csv_table if format == "csv" else markdown_table)(columns, rows), format, stem)
