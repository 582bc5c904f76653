"""Alerts as the API and the dashboard show them."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from kernelgauge.cells import Params
from kernelgauge.compare.differences import Difference
from kernelgauge.detection.alerts import Dismissal, Kind, Status, Triage
from kernelgauge.detection.detector import Cause
from kernelgauge_service.investigations.models import Investigation

AlertStatus = Literal[Status, "no longer measured"]


class Alert(BaseModel):
    """One change of one benchmark on one GPU model and branch, however many cells moved."""

    id: str
    kind: Kind
    status: AlertStatus
    dismissal: Dismissal | None = Field(default=None, description="Why it was dismissed.")
    triage: Triage | None = Field(description="What a person decided.")
    muted: bool
    open: bool = Field(description="A regression or failure that stands, and is neither muted, expected nor noise.")
    gpu: str
    branch: str
    benchmark: str
    commit: str = Field(description="The first measured commit with the change.")
    commit_message: str | None
    committed_at: datetime | None
    base_commit: str = Field(description="The last measured commit without it; `commit`, if no commit lies between.")
    candidates: list[str] = Field(description="The known commits after `base_commit` up to `commit`; the newest 100.")
    recovered_commit: str | None
    superseded_by: str | None = Field(description="The alert that this one was merged into.")
    change: float | None = Field(description="The worst cell's: 0.12 is 12% more. Null for a failure or from zero.")
    cause: Cause
    drift: bool = Field(description="It built up gradually after `base_commit`.")
    lanes: list[str] = Field(default=[], description="Those with the change, where the benchmark has several.")
    summary: str
    series_id: int | None = Field(description="The worst cell's series. Null for a failure.")
    cell_count: int
    created_at: datetime
    updated_at: datetime = Field(description="When its status, kind, commits or triage last changed.")
    confirmed_at: datetime | None


class ChangedCell(BaseModel):
    """A series that moved, or a cell that failed: then it has a `failure` and no series or values."""

    params: Params
    provider: str
    worse: bool
    recovered_commit: str | None
    lane: str | None = None
    failure: str | None = None
    message: str | None = None
    series_id: int | None = None
    metric: str | None = None
    timer: str | None = None
    unit: str | None = None
    before: float | None = None
    after: float | None = None
    change: float | None = None
    interval: tuple[float, float] | None = Field(default=None, description="95%, for `change`.")


class Candidate(BaseModel):
    sha: str
    message: str | None
    author: str | None


class CellEvidence(BaseModel):
    """The worst cell's last run before the change, or its first run after."""

    run: str
    card: str | None
    samples: list[float]
    sm_clock_mhz: float | None = Field(description="The clock that the timed calls really had.")


class OtherGpu(BaseModel):
    gpu: str
    change: float | None = Field(description="Of the worst cell over the same commits. Null if not measured there.")
    alert: str | None = Field(description="The id of the alert for this change there.")


class TriageDecision(BaseModel):
    triage: Triage | None
    note: str | None
    link: str | None
    decided_by: str
    decided_at: datetime


class AlertDetail(Alert):
    cells: list[ChangedCell] = Field(description="Worst first.")
    axes: list[str] = Field(description="The params that vary, first the one that explains the change best.")
    candidate_commits: list[Candidate] = Field(description="`candidates` with their messages.")
    candidates_complete: bool = Field(description="False if the range may hold commits that are not listed.")
    before: CellEvidence
    after: CellEvidence
    fingerprint_changes: list[Difference] = Field(description="Of the worst cell.")
    environment_changes: list[Difference]
    other_gpus: list[OtherGpu]
    command: str | None = Field(description="Measures the worst cell again, if the run said where it came from.")
    investigation: Investigation | None = Field(description="How agents have confirmed and bisected it.")
    triage_history: list[TriageDecision] = Field(description="Oldest first.")
