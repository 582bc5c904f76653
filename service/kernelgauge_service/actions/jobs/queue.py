"""Queues and ends jobs. A trigger queues a commit's runs, for CI that has no GPU."""

from __future__ import annotations

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictBool
from sqlalchemy import Connection, insert, select, update

from kernelgauge.document.cells import matching_names
from kernelgauge.document.schema import Count, Moment, Name
from kernelgauge.jobs import Sha
from kernelgauge.text import short_sha
from kernelgauge_service.actions.agents import find_agents
from kernelgauge_service.actions.jobs.listing import UNFINISHED, JobKind, JobStatus
from kernelgauge_service.catalog.gpus import GpuNames
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.errors import RefusalError
from kernelgauge_service.storage.tables import job_attempts, jobs, now

_MOST_GPUS = 32

# People wait for a pull request. An alert's jobs are short and have a budget, so they cannot starve the pushes.
PULL_REQUEST_PRIORITY = 30
PRIORITY_OF_KIND: dict[JobKind, int] = {
    "confirm": 20,
    "bisect": 10,
    "verify": 10,
    "explain": 5,
    "run": 0,
    "backfill": -20,
}
IMPROVEMENT_PRIORITY = -10

_DEFAULTS = {"status": "queued", "gpu_known": True, "quick": False, "cells": [], "failed_cells": 0}


class Trigger(BaseModel):
    model_config = ConfigDict(extra="forbid")

    commit: Sha
    gpus: list[Name] = Field(min_length=1, max_length=_MOST_GPUS, description="Names, or parts that one name has.")
    branch: Name | None = Field(default=None, description="The default branch unless given; a pull request's target.")
    pull_request: Annotated[Count, Field(ge=1)] | None = None
    committed_at: Moment | None = Field(default=None, description="Keeps a late trigger from superseding a newer one.")
    quick: StrictBool = False
    backfill: StrictBool = Field(default=False, description="It goes last, and neither supersedes nor is superseded.")
    suites_from: Sha | None = Field(
        default=None, description="Measure with this commit's settings and benchmarks. The runs are imported and held."
    )
    priority: Annotated[int, Field(strict=True, ge=-100, le=100)] | None = None


def add_job(connection: Connection, project: Project, kind: JobKind, **columns: Any) -> int:
    row = {**_DEFAULTS, "project_id": project.id, "kind": kind, "created_at": now(), **columns}
    return int(connection.execute(insert(jobs).values(row).returning(jobs.c.id)).scalar_one())


def end_job(connection: Connection, job_id: int, status: JobStatus, message: str | None, **columns: Any) -> None:
    """End a job, unless it has ended already. An agent that still works on it learns so at its next heartbeat."""
    ended = update(jobs).where(jobs.c.id == job_id, jobs.c.status.in_(UNFINISHED))
    connection.execute(ended.values(status=status, message=message, finished_at=now(), **columns))
    leased = update(job_attempts).where(job_attempts.c.job_id == job_id, job_attempts.c.outcome.is_(None))
    connection.execute(leased.values(outcome="cancelled", message=message))


def trigger_jobs(connection: Connection, project: Project, trigger: Trigger, caller_name: str) -> list[int]:
    """Queue one job for each GPU model, and return their ids. A job that is queued or running is reused."""
    own_name = GpuNames(connection, project)
    known = {*own_name.spellings, *(gpu for agent in find_agents(connection, project) for gpu in agent.gpus)}
    wanted: dict[str, bool] = {}
    for text in trigger.gpus:
        names = sorted({own_name(name) for name in matching_names(text, known)})
        if len(names) > 1:
            problem = f"{text!r} is part of more than one GPU's name: {', '.join(map(repr, names))}."
            raise RefusalError(422, problem, field="gpus")
        wanted[names[0] if names else text] = bool(names)
    return [_queue(connection, project, trigger, gpu, is_known, caller_name) for gpu, is_known in wanted.items()]


def resolve_queued_gpus(connection: Connection, project: Project, models: Collection[str]) -> None:
    """Give a new agent's GPU names to the jobs that were queued before any such model was known."""
    own_name = GpuNames(connection, project)
    waiting = (jobs.c.project_id == project.id, jobs.c.status == "queued", ~jobs.c.gpu_known)
    for job_id, text in connection.execute(select(jobs.c.id, jobs.c.gpu).where(*waiting)).all():
        if len(names := matching_names(text, models)) == 1:
            connection.execute(update(jobs).where(jobs.c.id == job_id).values(gpu=own_name(names[0]), gpu_known=True))


def _queue(
    connection: Connection, project: Project, trigger: Trigger, gpu: str, gpu_known: bool, caller_name: str
) -> int:
    """Queue a trigger's job on one GPU model, and supersede the queued jobs of older commits on its branch."""
    kind: JobKind = "backfill" if trigger.backfill else "run"
    branch = trigger.branch if trigger.pull_request or trigger.branch else project.branch_name(None)
    place = {"branch": branch, "pull_request": trigger.pull_request}
    line = {"gpu": gpu, "quick": trigger.quick, "suites_from": trigger.suites_from, **place}
    if trigger.pull_request:
        del line["branch"]  # it may get another target
    query = select(*jobs.c["id", "status", "commit", "committed_at"]).where(
        jobs.c.project_id == project.id,
        jobs.c.status.in_(UNFINISHED),
        jobs.c.kind == kind,
        *(jobs.c[name] == value for name, value in line.items()),
    )
    others = connection.execute(query).all()
    if same := next((other for other in others if other.commit == trigger.commit), None):
        if trigger.priority is not None:
            connection.execute(update(jobs).where(jobs.c.id == same.id).values(priority=trigger.priority))
        return int(same.id)

    usual = PULL_REQUEST_PRIORITY if trigger.pull_request and kind == "run" else PRIORITY_OF_KIND[kind]
    job_id = add_job(
        connection,
        project,
        kind,
        **(line | place),
        gpu_known=gpu_known,
        commit=trigger.commit,
        committed_at=trigger.committed_at,
        priority=usual if trigger.priority is None else trigger.priority,
        created_by=caller_name,
    )
    for other in others:
        is_newer = other.committed_at and trigger.committed_at and other.committed_at > trigger.committed_at
        if kind == "run" and other.status == "queued" and not is_newer:
            message = f"Superseded by job {job_id}, for the newer commit {short_sha(trigger.commit)}."
            end_job(connection, other.id, "superseded", message, superseded_by=job_id)
    return job_id
