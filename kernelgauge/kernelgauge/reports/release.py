"""What changed between two releases, as the server answers it."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, Field

from kernelgauge.detection.alerts import Kind, Triage
from kernelgauge.detection.detector import Cause

MOST_ANCESTORS = 5000  # that a client may send for each release
SPEED, MEMORY = "speed", "memory"

Standing = Literal["introduced", "fixed", "only in base", "undecided", "cancelled"]


class Release(BaseModel):
    name: str = Field(description="As it was asked for.")
    commit: str = Field(description="Its commit, or else the newest of its ancestors that the server knows.")


class ReleaseChange(BaseModel):
    """A confirmed alert, and what it means for the head."""

    alert: str
    standing: Standing = Field(
        description="`introduced`: the head has it and the base does not. `fixed`: the other way round. `only in base`:"
        " it is on the base's own branch. `undecided`: it began at the head or after it, and no run tells which."
        " `cancelled`: it was undone before the head, or another change made up for it."
    )
    kind: Kind
    gpu: str
    benchmark: str
    summary: str = Field(description="Its size and its slice of the matrix.")
    change: float | None = Field(description="The worst cell's: 0.12 is 12% more. Null for a failure or from zero.")
    commit: str = Field(description="The first measured commit with the change.")
    subject: str
    base_commit: str = Field(description="The last measured commit without it.")
    candidate_count: int = Field(description="The commits after `base_commit` up to `commit`.")
    may_predate_base: bool = Field(description="One of those commits is in the base already.")
    recovered_commit: str | None = Field(description="Where it ended, which may be after the head.")
    recovered_subject: str | None
    cell_count: int
    cells_back: int = Field(description="Those of its cells that are back at the head.")
    cause: Cause
    drift: bool
    muted: bool
    triage: Triage | None
    note: str | None = Field(description="Of the triage, like `link`.")
    link: str | None


class Mean(BaseModel):
    """The geometric mean of the change in the project's own series, on one GPU model and in one lane."""

    gpu: str
    lane: str | None
    quantity: str = Field(description="`speed` for times and rates, `memory` for sizes, or else a metric's name.")
    ratio: float = Field(description="Of the head's cost to the base's: 1.02 is 2% worse, whichever way is better.")
    within_noise: bool = Field(description="Whether the scatter of the runs could give this ratio by chance.")
    series_count: int


class ReleaseReport(BaseModel):
    base: Release
    head: Release
    means: list[Mean]
    changes: list[ReleaseChange] = Field(description="By standing, and then the gravest first.")
    added: list[str] = Field(description="The benchmarks that only the head measures.")
    removed: list[str] = Field(description="Those that only the base does.")
    notes: list[str] = Field(description="What the report leaves out, and what else may have moved the means.")
