"""Tells which pull request a commit of a tracked branch came from."""

from __future__ import annotations

import re
from collections.abc import Collection

from sqlalchemy import Connection, select

from kernelgauge_service.projects import Project
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import commits, runs

_FARTHEST = 100  # commits between two measured ones
_MESSAGES = (
    re.compile(r"\AMerge pull request #([0-9]{1,9}) "),  # GitHub's merge
    re.compile(r"\A.*\(#([0-9]{1,9})\)[ \t\r]*$", re.MULTILINE),  # GitHub's squash; a revert quotes it, and won't fit
    re.compile(r"^See merge request \S*!([0-9]{1,9})\s*\Z", re.MULTILINE),  # GitLab's merge
)


def request_in_message(message: str) -> int | None:
    return next((int(match[1]) for pattern in _MESSAGES if (match := pattern.search(message))), None)


def merged_requests(
    connection: Connection, project: Project, base: str | None, head: str, candidates: Collection[int]
) -> set[int]:
    """Those of the `candidates` that were merged after `base` up to `head`, as far as runs and messages tell."""
    proposed = _proposed_commits(connection, project, candidates)
    query = select(*commits.c["first_parent", "parents", "message"]).where(commits.c.project_id == project.id)
    found: set[int | None] = set()
    sha: str | None = head
    for _ in range(_FARTHEST):
        if sha is None or sha == base or not (row := connection.execute(query.where(commits.c.sha == sha)).first()):
            break
        found.update(number for merged in (sha, *(row.parents or ())[1:]) for number in proposed.get(merged, ()))
        found.add(request_in_message(row.message or ""))
        sha = row.first_parent
    return {number for number in candidates if number in found}


def _proposed_commits(connection: Connection, project: Project, numbers: Collection[int]) -> dict[str, set[int]]:
    """What was measured for these requests, and their heads: a merge queue or a fast-forward lands those very shas."""
    query = select(runs.c.pull_request, commits.c.sha, runs.c.details["pull_request"]).join_from(runs, commits)
    query = query.where(runs.c.project_id == project.id)
    proposed: dict[str, set[int]] = {}
    for number, sha, request in rows_among(connection, query, runs.c.pull_request, numbers):
        for known in (sha, request.get("head") or sha):
            proposed.setdefault(known, set()).add(number)
    return proposed
