"""Parameters that several routes take."""

from __future__ import annotations

import difflib
from typing import Annotated

from fastapi import Path, Query, Request
from fastapi.dependencies.models import Dependant
from starlette.convertors import PathConvertor, register_url_convertor

from kernelgauge_service.errors import RefusalError

LARGEST_ID = 2**31 - 1  # PostgreSQL refuses to compare an integer column with more

GpuFilter = Annotated[str | None, Query(description="A GPU's name, or a part that only one name has.")]
BenchmarkFilter = Annotated[str | None, Query(description="A benchmark's name.")]
CommitFilter = Annotated[str | None, Query(description="A sha, a prefix of one, a branch or a tag.")]
BranchChoice = Annotated[str | None, Query(description="The default branch unless given.")]
NumberFilter = Annotated[int | None, Query(ge=0, le=LARGEST_ID)]
PathId = Annotated[int, Path(ge=0, le=LARGEST_ID)]


class _AnyText(PathConvertor):
    regex = r"[\s\S]+"  # `path` stops at a line break


def refuse_unknown_parameters(request: Request) -> None:
    """A mistyped filter must not give an unfiltered answer."""
    known = _query_parameters(request.scope["route"].dependant) if request.query_params else set()
    for name in (name for name in request.query_params if name not in known):
        nearest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0)
        hint = f"The nearest is {nearest[0]!r}; it takes {', '.join(sorted(known))}" if nearest else "It takes none"
        raise RefusalError(422, f"This route has no parameter {name[:100]!r}. {hint}.", field=name[:100])


def _query_parameters(dependant: Dependant) -> set[str]:
    return {one.alias for one in dependant.query_params}.union(*map(_query_parameters, dependant.dependencies))


ANY_TEXT = "text"  # `{name:text}` ends a route's path, and takes any name: slashes too
register_url_convertor(ANY_TEXT, _AnyText())
