"""What git says about commits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import Connection, func, select

from kernelgauge_service.projects import Project
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import commits, tags

_SUBJECT_LENGTH = 200
_START_OF_MESSAGE = func.substr(commits.c.message, 1, _SUBJECT_LENGTH)


class CommitFacts(BaseModel):
    """Of a commit that is known only as an ancestor, there is little but the sha."""

    sha: str
    subject: str = Field(description="The first line of the message.")
    author: str | None
    committed_at: datetime | None
    tags: list[str]


def commit_facts(connection: Connection, project: Project, ids: Collection[int]) -> dict[int, CommitFacts]:
    tags_of: dict[int, list[str]] = defaultdict(list)
    for tag in connection.execute(select(tags).where(tags.c.project_id == project.id)):
        tags_of[tag.commit_id].append(tag.name)
    query = select(commits.c.id, commits.c.sha, commits.c.author, commits.c.committed_at, _START_OF_MESSAGE)
    return {
        key: CommitFacts(sha=sha, subject=_subject(message), author=author, committed_at=at, tags=sorted(tags_of[key]))
        for key, sha, author, at, message in rows_among(connection, query, commits.c.id, ids)
    }


def subjects(connection: Connection, ids: Iterable[int]) -> dict[int, str]:
    query = select(commits.c.id, _START_OF_MESSAGE)
    return {commit_id: _subject(message) for commit_id, message in rows_among(connection, query, commits.c.id, ids)}


def _subject(message: str | None) -> str:
    return (message or "").strip().partition("\n")[0].rstrip()
