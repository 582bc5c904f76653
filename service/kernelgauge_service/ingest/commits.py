"""Records what a run says about its commit and that commit's ancestors."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from kernelgauge.document import Commit
from kernelgauge_service.storage.bulk import chunks
from kernelgauge_service.storage.tables import commits, tags

_FACTS = ("first_parent", "parents", "committed_at", "message", "author")


def store_commit(connection: Connection, project_id: int, commit: Commit, *, from_history: bool) -> int:
    """Add or complete the rows of the commit and its first-parent chain, and return the commit's id."""
    told = _facts_by_sha(commit)
    of_project = commits.c.project_id == project_id
    for chunk in chunks(told):
        stored = {r.sha: r for r in connection.execute(select(commits).where(of_project, commits.c.sha.in_(chunk)))}
        common = {**dict.fromkeys(_FACTS), "project_id": project_id, "from_history": from_history}
        if new := [{**common, **told[sha], "sha": sha} for sha in chunk if sha not in stored]:
            connection.execute(insert(commits), new)
        for sha, row in stored.items():
            if changes := _changes(dict(row._mapping), told[sha], from_history):
                connection.execute(update(commits).where(commits.c.id == row.id).values(changes))
    commit_id: int = connection.execute(
        select(commits.c.id).where(of_project, commits.c.sha == commit.sha)
    ).scalar_one()
    return commit_id


def store_tags(connection: Connection, project_id: int, commit_id: int, names: list[str]) -> None:
    for name in names:
        connection.execute(delete(tags).where(tags.c.project_id == project_id, tags.c.name == name))
        connection.execute(insert(tags).values(project_id=project_id, name=name, commit_id=commit_id))


def _facts_by_sha(commit: Commit) -> dict[str, dict[str, Any]]:
    # The chain may begin with the commit itself, with its parent, or be absent.
    chain = list(dict.fromkeys([commit.sha, *commit.parents[:1], *commit.ancestors]))
    facts: dict[str, dict[str, Any]] = {
        sha: {"first_parent": parent} for sha, parent in pairwise([*chain, None]) if sha
    }
    facts[commit.sha].update(
        parents=commit.parents or None, committed_at=commit.committed_at, message=commit.message, author=commit.author
    )
    return facts


def _changes(stored: dict[str, Any], told: dict[str, Any], from_history: bool) -> dict[str, Any]:
    """History overrules whatever other runs said; among equals, later runs only fill gaps."""
    if from_history and not stored["from_history"]:
        return {**dict.fromkeys(_FACTS), **told, "from_history": True}
    if stored["from_history"] and not from_history:
        return {}
    return {name: value for name, value in told.items() if value is not None and stored[name] is None}
