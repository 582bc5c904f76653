"""Parameters that several routes take."""

from __future__ import annotations

from typing import Annotated

from fastapi import Path, Query
from starlette.convertors import PathConvertor, register_url_convertor

LARGEST_ID = 2**31 - 1  # PostgreSQL refuses to compare an integer column with more

GpuFilter = Annotated[str | None, Query(description="A GPU's name, or a part that only one name has.")]
BenchmarkFilter = Annotated[str | None, Query(description="A benchmark's name.")]
CommitFilter = Annotated[str | None, Query(description="A sha, a prefix of one, a branch or a tag.")]
BranchChoice = Annotated[str | None, Query(description="The default branch unless given.")]
NumberFilter = Annotated[int | None, Query(ge=0, le=LARGEST_ID)]
PathId = Annotated[int, Path(ge=0, le=LARGEST_ID)]


class _AnyText(PathConvertor):
    regex = r"[\s\S]+"  # `path` stops at a line break


ANY_TEXT = "text"  # `{name:text}` ends a route's path, and takes any name: slashes too
register_url_convertor(ANY_TEXT, _AnyText())
