"""Counts the runs of each project, GPU model and card, and says when each last reported."""

from __future__ import annotations

from collections import Counter
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, func, select

from kernelgauge_service.catalog.access import Caller
from kernelgauge_service.catalog.gpus import all_gpus
from kernelgauge_service.catalog.projects import Project, find_projects
from kernelgauge_service.runs.history import RUN_TIME, Branch, load_branch
from kernelgauge_service.runs.listing import RunInfo, describe_runs
from kernelgauge_service.storage.tables import runs


class ProjectInfo(BaseModel):
    name: str
    public: bool
    default_branch: str
    repository_url: str | None
    created_at: datetime
    run_count: int
    last_report: datetime | None


def list_projects(connection: Connection, caller: Caller) -> list[ProjectInfo]:
    """The projects that the caller may read, sorted by name."""
    known = sorted(find_projects(connection), key=lambda project: project.name)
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


class GpuInfo(BaseModel):
    name: str
    aliases: list[str]
    run_count: int
    last_report: datetime = Field(description="When its newest run was measured, or else when it arrived.")
    last_commit: str = Field(description="That run's.")
    commits_behind: int | None = Field(description="Behind the default branch's head; null if it never ran there.")


class CardInfo(BaseModel):
    gpu: str
    card: str | None
    host: str | None
    run_count: int
    last_run: RunInfo


def list_gpus(connection: Connection, project: Project, default_branch: Branch | None = None) -> list[GpuInfo]:
    branch = default_branch or load_branch(connection, project)
    activity = _activity(connection, project, runs.c.gpu_id)
    found = []
    for gpu in all_gpus(connection, project):
        (run_count, last), history = activity[gpu.id,], branch.history(gpu.id)
        found.append(
            GpuInfo(
                name=gpu.name,
                aliases=list(gpu.aliases),
                run_count=run_count,
                last_report=last.measured_at or last.received_at,
                last_commit=last.commit,
                commits_behind=len(branch.commits) - 1 - history[-1].position if history else None,
            )
        )
    return found


def list_cards(connection: Connection, project: Project) -> list[CardInfo]:
    host = runs.c.details["device"]["host"].as_string()
    found = [
        CardInfo(gpu=last.gpu, card=card, host=host, run_count=run_count, last_run=last)
        for (_, card, host), (run_count, last) in _activity(
            connection, project, runs.c.gpu_id, runs.c.card, host
        ).items()
    ]
    return sorted(found, key=lambda info: (info.gpu, info.host or "", info.card or ""))


def _activity(
    connection: Connection, project: Project, *key: ColumnElement[Any]
) -> dict[tuple[Any, ...], tuple[int, RunInfo]]:
    """For each value of `key`, how many runs have it, and the newest of them."""
    query = select(runs.c.id, *key).where(runs.c.project_id == project.id)
    rows = connection.execute(query.order_by(RUN_TIME, runs.c.id)).all()
    counts, newest = Counter(row[1:] for row in rows), {row[1:]: row[0] for row in rows}
    described = describe_runs(connection, project, list(newest.values()))
    return {values: (counts[values], run) for values, run in zip(newest, described, strict=True)}
