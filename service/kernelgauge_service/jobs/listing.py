"""Finds jobs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, select

from kernelgauge_service.agents.registry import GpuNames, online_gpus
from kernelgauge_service.agents.tables import agents
from kernelgauge_service.errors import NotFoundError
from kernelgauge_service.jobs.models import Attempt, Job, JobDetail, JobStatus
from kernelgauge_service.jobs.tables import job_attempts, jobs
from kernelgauge_service.paging import Page, Paging
from kernelgauge_service.projects import Project
from kernelgauge_service.storage.bulk import rows_among

_AGENT = agents.c.name.label("agent")


def list_jobs(connection: Connection, project: Project, paging: Paging, status: Sequence[JobStatus] = ()) -> Page[Job]:
    """Newest first."""
    query = select(jobs.c.id).where(jobs.c.project_id == project.id).order_by(jobs.c.id.desc())
    found = connection.scalars(query.where(jobs.c.status.in_(set(status))) if status else query).all()
    page, cursor = paging.cut(found, key=int)
    return Page(items=describe_jobs(connection, project, page), next=cursor)


def get_job(connection: Connection, project: Project, job_id: int) -> JobDetail:
    row = job_row(connection, project, job_id)
    (job,) = describe_jobs(connection, project, [job_id])
    query = select(job_attempts, _AGENT).join_from(job_attempts, agents).where(job_attempts.c.job_id == job_id)
    history = [Attempt(**attempt) for attempt in connection.execute(query.order_by(job_attempts.c.number)).mappings()]
    return JobDetail(**dict(job), cells=row.cells, items=(row.report or {}).get("items", []), history=history)


def job_row(connection: Connection, project: Project, job_id: int) -> Row[Any]:
    if row := connection.execute(select(jobs).where(jobs.c.project_id == project.id, jobs.c.id == job_id)).first():
        return row
    raise NotFoundError(f"There is no job {job_id} in {project.name}.")


def describe_jobs(connection: Connection, project: Project, ids: Sequence[int]) -> list[Job]:
    of_jobs = select(*(column for column in jobs.c if column.name in Job.model_fields), jobs.c.alert_id.label("alert"))
    of_attempts = select(*job_attempts.c["job_id", "phase", "gpu_seconds"], _AGENT).join_from(job_attempts, agents)
    rows = {row.id: row._mapping for row in rows_among(connection, of_jobs, jobs.c.id, ids)}
    attempts = defaultdict(list)
    for attempt in rows_among(connection, of_attempts.order_by(job_attempts.c.number), job_attempts.c.job_id, ids):
        attempts[attempt.job_id].append(attempt)
    own_name, online = GpuNames(connection, project), online_gpus(connection, project)

    def describe(job_id: int) -> Job:
        row, tried = rows[job_id], attempts[job_id]
        return Job(
            **row,
            phase=tried[-1].phase if row["status"] == "running" else None,
            agent_online=own_name(row["gpu"]) in online,
            attempts=len(tried),
            agent=tried[-1].agent if tried else None,
            gpu_seconds=sum(attempt.gpu_seconds for attempt in tried),
        )

    return [describe(job_id) for job_id in ids]
