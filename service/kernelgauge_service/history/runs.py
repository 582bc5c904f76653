"""Runs without their results, in the order in which the statistics take them."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, exists, func, or_, select

from kernelgauge_service.history.tables import exclusions
from kernelgauge_service.projects import Project
from kernelgauge_service.storage.tables import commits, runs

_MEASURED = func.coalesce(runs.c.measured_at, runs.c.received_at)

# Conditions on `runs`; the first also needs `exclusions`.
EXCLUSION_COVERS_RUN = and_(
    exclusions.c.project_id == runs.c.project_id,
    or_(exclusions.c.run_id == runs.c.id, exclusions.c.card == runs.c.card),
    or_(exclusions.c.since.is_(None), exclusions.c.since <= _MEASURED),
    or_(exclusions.c.until.is_(None), exclusions.c.until >= _MEASURED),
)
IS_EXCLUDED = exists().where(EXCLUSION_COVERS_RUN)
IS_CLEAN_HISTORY = and_(runs.c.purpose == "history", ~runs.c.dirty)


class Run(NamedTuple):
    id: int
    document_id: str
    commit_id: int
    gpu_id: int
    card: str | None
    imported: bool
    measured_at: datetime | None
    received_at: datetime
    branch: str | None
    committed_at: datetime | None
    excluded: bool

    @property
    def time(self) -> float:
        """In seconds. Its arrival comes last, so that the order of arrival matters as little as it can."""
        return (self.measured_at or self.committed_at or self.received_at).timestamp()


def on_branch(project: Project, branch: str) -> ColumnElement[bool]:
    default = project.branch_name(None)
    return func.coalesce(runs.c.branch, default).in_(
        project.default_names if project.branch_name(branch) == default else [branch]
    )


def find_runs(connection: Connection, project: Project, *conditions: ColumnElement[bool]) -> list[Run]:
    """The runs that meet conditions on the `runs` table, in an order that does not depend on arrival."""
    query = select(*runs.c[Run._fields[:-2]], commits.c.committed_at, IS_EXCLUDED).join_from(runs, commits)
    found = map(Run._make, connection.execute(query.where(runs.c.project_id == project.id, *conditions)).all())
    return sorted(
        found, key=lambda run: (run.measured_at is not None, run.measured_at or run.received_at, run.document_id)
    )
