"""Adds jobs to the queue, and ends them."""

from __future__ import annotations

from typing import Any

from sqlalchemy import Connection, insert, update

from kernelgauge_service.jobs.models import UNFINISHED, JobKind, JobStatus
from kernelgauge_service.jobs.tables import job_attempts, jobs
from kernelgauge_service.projects import Project
from kernelgauge_service.storage.columns import now

# People wait for a pull request. An alert's jobs are short and have a budget, so they cannot starve the pushes.
PULL_REQUEST_PRIORITY = 30
PRIORITY_OF_KIND: dict[JobKind, int] = {"confirm": 20, "bisect": 10, "verify": 10, "run": 0, "backfill": -20}
IMPROVEMENT_PRIORITY = -10

_DEFAULTS = {"status": "queued", "gpu_known": True, "quick": False, "cells": [], "failed_cells": 0}


def add_job(connection: Connection, project: Project, kind: JobKind, **columns: Any) -> int:
    row = {**_DEFAULTS, "project_id": project.id, "kind": kind, "created_at": now(), **columns}
    return int(connection.execute(insert(jobs).values(row).returning(jobs.c.id)).scalar_one())


def end_job(connection: Connection, job_id: int, status: JobStatus, message: str | None, **columns: Any) -> None:
    """An agent that still works on it hears so at its next heartbeat. A job that has ended stays as it is."""
    ended = update(jobs).where(jobs.c.id == job_id, jobs.c.status.in_(UNFINISHED))
    connection.execute(ended.values(status=status, message=message, finished_at=now(), **columns))
    leased = update(job_attempts).where(job_attempts.c.job_id == job_id, job_attempts.c.outcome.is_(None))
    connection.execute(leased.values(outcome="cancelled", message=message))
