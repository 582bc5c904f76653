"""Investigations as an alert shows them."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from kernelgauge.detection.alerts import AgentVerdict
from kernelgauge_service.jobs.models import JobKind, JobStatus

Verdict = AgentVerdict
Finding = Literal["changed", "unchanged", "skipped", "unclear"]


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
    verdict: Verdict | None = Field(description="`cleared`: it is not the code, and history decides whether it stands.")
    summary: str = Field(description="What it found, or what it is doing or waiting for.")
    steps: list[Step] = Field(description="Oldest first.")
    started_at: datetime
    ended_at: datetime | None
