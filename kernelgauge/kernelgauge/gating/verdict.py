"""What the gate answers."""

from __future__ import annotations

from datetime import datetime
from typing import Literal, get_args

from pydantic import BaseModel, Field, computed_field

from kernelgauge.comparing.report import Item, Summary

GateVerdict = Literal["pass", "fail", "no answer"]
FindingKind = Literal["failure", "regression", "improvement"]
# Gravest first.
Standing = Literal[
    "blocks", "disturbed", "undecided", "accepted", "stray", "not reproduced", "inherited", "muted", "improved"
]
GapKind = Literal[
    "error",
    "no results",
    "missing shard",
    "not analysed",
    "interrupted",
    "nothing measured",
    "no baseline",
    "tainted",
    "too noisy",
]

STANDINGS: tuple[Standing, ...] = get_args(Standing)
OPEN: tuple[Standing, ...] = ("blocks", "disturbed", "stray")  # what an acceptance or an A/B can still change
UNSETTLED: tuple[Standing, ...] = ("disturbed", "undecided")
AWAITED: tuple[GapKind, ...] = ("no results", "missing shard", "not analysed")


class Acceptance(BaseModel):
    """A slowdown that a maintainer allows one pull request."""

    id: int
    pull_request: int
    benchmark: str
    up_to: float = Field(description="0.1 is 10% more time or memory, or the rate that goes with 10% more time.")
    reason: str | None
    accepted_by: str
    accepted_at: datetime

    def covers(self, slowdown: float | None) -> bool:
        return slowdown is not None and round(slowdown, 6) <= self.up_to


class Finding(BaseModel):
    """The cells of one benchmark on one GPU model that went the same way, and count the same."""

    standing: Standing
    kind: FindingKind
    gpu: str
    benchmark: str
    summary: str
    slowdown: float | None = Field(description="The worst cell's, as in `up_to`. Null for a failure or from zero.")
    acceptance: Acceptance | None = Field(default=None, description="Also one that is too small.")
    remeasured: str | None = Field(default=None, description="What a paired A/B said.")
    cell_count: int
    cells: list[Item] = Field(description="The worst 100.")

    @property
    def rank(self) -> tuple[int, bool, float]:
        return STANDINGS.index(self.standing), self.kind != "failure", -abs(self.cells[0].worsening)


class Gap(BaseModel):
    """Something that stands between the results and a pass."""

    kind: GapKind
    gpu: str | None = None
    detail: str | None = None


class Gate(BaseModel):
    commit: str
    base: str | None = Field(default=None, description="The merge base; on a tracked branch, the last measured commit.")
    pull_request: int | None = None
    gpus: list[str] = Field(default=[], description="Those that measured the commit.")
    summary: Summary = Field(default=Summary(), description="Of the series, before any doubt or excuse.")
    findings: list[Finding] = Field(default=[], description="Worst first.")
    gaps: list[Gap] = []
    notes: list[str] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> GateVerdict:
        standings = {finding.standing for finding in self.findings}
        if "blocks" in standings:
            return "fail"
        return "no answer" if self.gaps or standings.intersection(UNSETTLED) else "pass"
