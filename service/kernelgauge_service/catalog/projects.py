"""The projects that a caller may see."""

from __future__ import annotations

from datetime import datetime

from pydantic import BaseModel
from sqlalchemy import Connection, func, select

from kernelgauge_service.access.caller import Caller
from kernelgauge_service.projects import Project
from kernelgauge_service.storage.tables import projects, runs


class ProjectInfo(BaseModel):
    name: str
    public: bool
    default_branch: str
    repository_url: str | None
    created_at: datetime
    run_count: int
    last_report: datetime | None


def list_projects(connection: Connection, caller: Caller) -> list[ProjectInfo]:
    known = sorted((Project(**row._mapping) for row in connection.execute(select(projects))), key=lambda p: p.name)
    return [describe_project(connection, project) for project in known if caller.may_read(project)]


def describe_project(connection: Connection, project: Project) -> ProjectInfo:
    totals = select(func.count(), func.max(runs.c.received_at)).where(runs.c.project_id == project.id)
    run_count, last_report = connection.execute(totals).one()
    return ProjectInfo(
        name=project.name,
        public=project.public,
        default_branch=project.branch_name(None),
        repository_url=project.repository_url,
        created_at=project.created_at,
        run_count=run_count,
        last_report=last_report,
    )


def host_of_first_run(connection: Connection, project: Project) -> str | None:
    first = select(func.min(runs.c.id)).where(runs.c.project_id == project.id).scalar_subquery()
    host: str | None = connection.scalar(select(runs.c.details["device"]["host"].as_string()).where(runs.c.id == first))
    return host
