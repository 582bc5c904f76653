"""Describes an alert together with the progress of its investigation."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection

from kernelgauge.detection.alerts import AgentVerdict
from kernelgauge.text import short_sha
from kernelgauge_service.actions.investigations.explanations import ExplainingJob, find_explanation
from kernelgauge_service.actions.investigations.findings import Finding
from kernelgauge_service.actions.investigations.scheduling import (
    find_investigation_rows,
    is_reproduced,
    load_steps,
    reason_to_wait,
)
from kernelgauge_service.actions.jobs.listing import JobKind, JobStatus, describe_jobs
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.storage.tables import alerts
from kernelgauge_service.verdicts.alerts.detail import ExplainedAlert, explain_alert


class Step(BaseModel):
    """One paired A/B."""

    kind: JobKind
    job: int
    status: JobStatus
    base: str
    commit: str
    finding: Finding | None = Field(description="Null until the job has ended. `skipped` gave no measurement.")
    change: float | None = Field(description="Of the worst cell, from `base` to `commit`.")
    summary: str | None
    gpu_seconds: float
    finished_at: datetime | None


class Investigation(BaseModel):
    state: Literal["confirming", "bisecting", "waiting", "ended"]
    verdict: AgentVerdict | None = Field(
        description="`cleared`: it is not the code, and history decides whether it stands."
    )
    summary: str = Field(description="What it found, or what it is doing or waiting for.")
    steps: list[Step] = Field(description="Oldest first, with those from before it was started again.")
    started_at: datetime
    ended_at: datetime | None


class AlertDetail(ExplainedAlert):
    investigation: Investigation | None = Field(description="How agents have confirmed and bisected it.")
    explanation: ExplainingJob | None


def get_alert(connection: Connection, project: Project, alert_id: str) -> AlertDetail:
    """One alert with all that is known of it, as the API and its page show it."""
    explained = explain_alert(connection, project, alert_id)
    return AlertDetail(
        **dict(explained),
        investigation=_describe_investigation(connection, project, alert_id),
        explanation=find_explanation(connection, project, alert_id, explained.base_commit, explained.commit),
    )


def _describe_investigation(connection: Connection, project: Project, alert_id: str) -> Investigation | None:
    (row,) = find_investigation_rows(connection, project, alerts.c.id == alert_id)
    if row.started_at is None:
        return None
    stored = load_steps(connection, alert_id)
    jobs = describe_jobs(connection, project, [step.job_id for step in stored])
    steps = [
        Step(**step._mapping, job=job.id, gpu_seconds=job.gpu_seconds) for step, job in zip(stored, jobs, strict=True)
    ]
    known = {"verdict": row.verdict, "steps": steps, "started_at": row.started_at, "ended_at": row.ended_at}
    if row.ended_at:
        return Investigation(state="ended", summary=row.conclusion, **known)
    if steps and steps[-1].finding is None and jobs[-1].agent_online:
        doing = f"{short_sha(steps[-1].commit)} is being compared with {short_sha(steps[-1].base)}."
        is_bisecting = is_reproduced(stored[row.earlier_steps :])
        return Investigation(state="bisecting" if is_bisecting else "confirming", summary=doing, **known)
    awaited = reason_to_wait(connection, project, row) or "its next job"
    return Investigation(state="waiting", summary=f"It waits for {awaited}.", **known)
