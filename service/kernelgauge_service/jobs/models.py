"""Jobs as the API and the dashboard show them."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from kernelgauge.compare.report import Item
from kernelgauge.jobs import OrderedCell, Outcome, Phase

JobKind = Literal["run", "backfill", "confirm", "bisect", "verify"]
JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled", "superseded"]
AttemptOutcome = Outcome | Literal["lost", "cancelled"]

UNFINISHED: tuple[JobStatus, ...] = ("queued", "running")


class Job(BaseModel):
    id: int
    kind: JobKind = Field(description="`run` and `backfill` measure a commit; the others are an alert's paired A/Bs.")
    status: JobStatus
    phase: Phase | None = Field(description="While it runs. `waiting` is for a card.")
    priority: int = Field(description="Higher goes first.")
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
    run: str | None = Field(description="The id of the run that it posted.")
    failed_cells: int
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
    log: str = Field(description="The end of what it printed.")


class JobDetail(Job):
    cells: list[OrderedCell] = Field(description="Of a paired A/B.")
    items: list[Item] = Field(description="Its verdict on each of their series.")
    history: list[Attempt] = Field(description="Oldest first.")
