"""Which shas the project has a commit for."""

from __future__ import annotations

from collections.abc import Iterable

from sqlalchemy import Connection, select

from kernelgauge_service.projects import Project
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import commits


def known_commits(connection: Connection, project: Project, shas: Iterable[str | None]) -> set[str]:
    query = select(commits.c.sha).where(commits.c.project_id == project.id)
    return {row.sha for row in rows_among(connection, query, commits.c.sha, {sha for sha in shas if sha})}
