"""Finds jobs, and describes them for the API and the dashboard."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection, Row, select

from kernelgauge.compare.report import Item
from kernelgauge.document.schema import FAILED_STATUSES
from kernelgauge.jobs import OrderedCell, Outcome, Phase
from kernelgauge.terminal_text import as_displayed
from kernelgauge_service.actions.agents import online_gpus
from kernelgauge_service.catalog.gpus import GpuNames
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.errors import NotFoundError
from kernelgauge_service.paging import Page, Paging
from kernelgauge_service.runs.loading import load_outcomes
from kernelgauge_service.runs.results import CellResult, run_results
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import agents, job_attempts, jobs, runs

JobKind = Literal["run", "backfill", "confirm", "bisect", "verify", "explain"]
JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled", "superseded"]
AttemptOutcome = Outcome | Literal["lost", "cancelled"]

UNFINISHED: tuple[JobStatus, ...] = ("queued", "running")

_MOST_RESULTS = 100
_AGENT = agents.c.name.label("agent")


class Job(BaseModel):
    id: int
    kind: JobKind = Field(description="`run` and `backfill` measure a commit; the others are an alert's paired A/Bs.")
    status: JobStatus
    phase: Phase | None = Field(description="While it runs. `waiting` is for a card.")
    priority: int = Field(
        description="Higher goes first. By default 30 for a pull request, 20 to confirm an alert, 10 to bisect it, 5 "
        "to explain it, 0 for a branch, -10 for an improvement and -20 for a backfill."
    )
    gpu: str
    agent_online: bool = Field(description="Whether an agent with this GPU model is online now.")
    commit: str
    base: str | None
    branch: str | None
    pull_request: int | None
    quick: bool
    alert: str | None
    attempts: int
    agent: str | None = Field(description="The name of the last attempt's.")
    gpu_seconds: float
    message: str | None = Field(description="Why it failed, was stopped or is queued again.")
    superseded_by: int | None
    run: str | None = Field(description="The id of the run that it posted last.")
    failed_cells: int = Field(description="A job that got to its end has `succeeded` even if cells failed.")
    created_by: str
    created_at: datetime
    finished_at: datetime | None


class Attempt(BaseModel):
    number: int
    agent: str
    card: str | None
    outcome: AttemptOutcome | None = Field(description="Null while it runs.")
    message: str | None
    gpu_seconds: float
    started_at: datetime
    seen_at: datetime
    log: str = Field(description="The end of what it printed, without colour codes.")


class JobDetail(Job):
    cells: list[OrderedCell] = Field(description="Of a paired A/B.")
    items: list[Item] = Field(description="Its verdict on each of their series.")
    history: list[Attempt] = Field(description="Oldest first.")
    runs: list[str] = Field(description="The ids of its runs: suites and scripts give one each.")
    result_count: int = Field(description="In those runs.")
    failures: list[CellResult] = Field(description="Their first 100 failed cells.")
    results: list[CellResult] = Field(description="The first of their other results; `/results` has all.")


def list_jobs(connection: Connection, project: Project, paging: Paging, status: Sequence[JobStatus] = ()) -> Page[Job]:
    """One page of jobs, newest first."""
    query = select(jobs.c.id).where(jobs.c.project_id == project.id).order_by(jobs.c.id.desc())
    found = connection.scalars(query.where(jobs.c.status.in_(set(status))) if status else query).all()
    page, cursor = paging.cut(found, key=int)
    return Page(items=describe_jobs(connection, project, page), next=cursor)


def get_job(connection: Connection, project: Project, job_id: int) -> JobDetail:
    row = job_row(connection, project, job_id)
    (job,) = describe_jobs(connection, project, [job_id])
    query = select(job_attempts, _AGENT).join_from(job_attempts, agents).where(job_attempts.c.job_id == job_id)
    attempts = connection.execute(query.order_by(job_attempts.c.number)).mappings().all()
    last_run = [job.run] if job.run else []
    posted = next((attempt["runs"] for attempt in reversed(attempts) if attempt["runs"]), last_run)
    return JobDetail(
        **dict(job),
        cells=row.cells,
        items=(row.report or {}).get("items", []),
        history=[Attempt(**{**attempt, "log": as_displayed(attempt["log"])}) for attempt in attempts],
        **_describe_results(connection, project, posted),
    )


def _describe_results(connection: Connection, project: Project, document_ids: Sequence[str]) -> dict[str, Any]:
    """The fields of `JobDetail` that come from a job's runs. One that was pruned or deleted is left out."""
    query = select(*runs.c["id", "document_id", "result_count"]).where(runs.c.project_id == project.id)
    stored = connection.execute(query.where(runs.c.document_id.in_(document_ids)).order_by(runs.c.id)).all()
    failures = [
        CellResult(one.cell.benchmark, one.cell.params, one.cell.provider, one.status, one.message)
        for one in load_outcomes(connection, [run.id for run in stored])
        if one.status in FAILED_STATUSES
    ]
    pages = (run_results(connection, project, run.document_id, Paging(_MOST_RESULTS)) for run in stored)
    return {
        "runs": [run.document_id for run in stored],
        "result_count": sum(run.result_count for run in stored),
        "failures": failures[:_MOST_RESULTS],
        "results": [result for page in pages for result in page.items if result.status not in FAILED_STATUSES],
    }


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
