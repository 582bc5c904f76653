"""The names that stand for commits: branches, tags and pull requests."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection, func, select

from kernelgauge_service.commits.evidence import tracked_branches
from kernelgauge_service.projects import Project
from kernelgauge_service.settings.model import is_tracked
from kernelgauge_service.storage.tables import commits, runs, tags


class RefInfo(BaseModel):
    kind: Literal["branch", "tag", "pull_request"]
    name: str = Field(description="Of a pull request, its branch.")
    commit: str = Field(description="Of an untracked branch or a pull request, the one measured last.")
    updated_at: datetime | None
    tracked: bool = False
    pull_request: int | None = None


def list_refs(connection: Connection, project: Project) -> list[RefInfo]:
    """Tracked branches first, the default before the others, and then the newest first."""
    measured = func.coalesce(runs.c.measured_at, runs.c.received_at)
    query = select(runs.c.branch, runs.c.pull_request, commits.c.sha, measured).join_from(runs, commits)
    query = query.where(runs.c.project_id == project.id, runs.c.purpose.in_(("history", "pull_request")), ~runs.c.dirty)
    newest = {
        project.branch_name(branch) if number is None else number: (project.branch_name(branch), number, sha, time)
        for branch, number, sha, time in connection.execute(query.order_by(measured, runs.c.id)).all()
    }
    heads = {branch.name: branch.commits[-1].sha for branch in tracked_branches(connection, project) if branch.commits}
    found = [
        RefInfo(
            kind="branch" if number is None else "pull_request",
            name=name,
            commit=heads.get(name, sha) if number is None else sha,
            updated_at=time,
            tracked=number is None and is_tracked(project, name),
            pull_request=number,
        )
        for name, number, sha, time in newest.values()
    ]
    tagged = select(tags.c.name, commits.c.sha, commits.c.committed_at).join_from(tags, commits)
    found += [
        RefInfo(kind="tag", name=name, commit=sha, updated_at=time)
        for name, sha, time in connection.execute(tagged.where(tags.c.project_id == project.id))
    ]
    default = project.branch_name(None)
    found.sort(key=lambda ref: (ref.updated_at is not None, ref.updated_at, ref.name), reverse=True)
    return sorted(found, key=lambda ref: (not ref.tracked, not (ref.tracked and ref.name == default)))
