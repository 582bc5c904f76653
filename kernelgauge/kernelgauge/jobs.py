"""The messages between a server and its agents: registrations, jobs and reports.

An order holds shas and names only. What is cloned, built and run for them is the agent's own configuration.
"""

from __future__ import annotations

import re
from dataclasses import astuple
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field, StrictBool

from kernelgauge.compare.report import Item
from kernelgauge.diagnosis.diagnosis import Diagnosis
from kernelgauge.document import limits
from kernelgauge.document.cells import Cell
from kernelgauge.document.schema import WITHOUT_NUL, Amount, Commit, Count, Label, Name, Part, ScalarValue, Text, is_sha

LEASE_SECONDS = 60  # of silence, after which a job goes to another agent
LOG_TAIL = 16_000  # characters
PAGE_LENGTH = 1_000_000

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def _check_sha(text: str) -> str:
    if not is_sha(text):
        raise ValueError("must be a whole sha, in lower-case hex")
    return text


def _check_item(item: Item) -> Item:
    texts = (*astuple(item), *item.params, *item.params.values())
    if any(isinstance(text, str) and _UNSTORABLE.search(text) for text in texts):
        raise ValueError("must not contain a NUL byte or a lone surrogate")
    return item


Sha = Annotated[Name, AfterValidator(_check_sha)]
Phase = Literal["preparing", "building", "waiting", "measuring"]
Outcome = Literal["done", "unbuildable", "refused", "error", "released"]


class OrderedCell(Part):
    benchmark: Name
    params: dict[Name, ScalarValue] = Field(default={}, max_length=limits.PARAMS)
    provider: Label = ""
    timers: list[Label] = Field(default=[], max_length=limits.PARAMS, description="Those of the series in question.")
    min_effect: Amount = Field(description="The least change that counts.")
    same_as: Count | None = Field(default=None, description="For a former name, the index of the current one.")

    @property
    def cell(self) -> Cell:
        return Cell(self.benchmark, self.params, self.provider)


class AgentCard(Part):
    gpu: Name = Field(description="The model's name, as in a run.")
    uuid: Label | None = None


class Registration(Part):
    name: Name
    version: Label
    cards: list[AgentCard] = Field(min_length=1, max_length=limits.ENTRIES)


class LeaseRequest(Part):
    gpus: list[Name] = Field(max_length=limits.ENTRIES, description="The models of which the agent has a card free.")


class Order(Part):
    """With `base`, a paired A/B of `cells`. Without, a run of the agent's suites."""

    job: Count
    attempt: Count
    gpu: Name
    commit: Sha
    base: Sha | None = None
    branch: Name | None = Field(
        default=None, description="Counts only if the agent finds the commit on it. For a pull request, its target."
    )
    pull_request: Count | None = None
    suites_from: Sha | None = Field(
        default=None, description="The commit whose settings and benchmarks measure `commit`, in an `imported` run."
    )
    quick: StrictBool = False
    cells: list[OrderedCell] = Field(default=[], max_length=limits.ENTRIES)
    seconds: Amount | None = Field(default=None, description="The GPU time that a paired A/B may take.")
    explains: StrictBool = Field(default=False, description="After the A/B, explain the cell that regressed most.")

    @property
    def former_cells(self) -> dict[Cell, Cell]:
        """The current name of each cell that is ordered under a former one."""
        by_index = dict(enumerate(self.cells))
        return {one.cell: by_index[one.same_as].cell for one in self.cells if one.same_as in by_index}


class Lease(Part):
    order: Order | None
    more: bool = Field(description="Without an order: runs are still being judged, which may queue one.")


class Progress(Part):
    log: Text = Field(default="", description="The end of what the job has printed.")
    gpu_seconds: Amount = Field(default=0, le=10**7, description="For how long this attempt has held a card.")
    card: Label | None = None


class Heartbeat(Progress):
    phase: Phase


class Explanation(Part):
    """What `kernelgauge explain` finds."""

    diagnosis: Diagnosis | None = Field(default=None, description="With Nsight Compute's counters, if it could run.")
    page: str = Field(max_length=PAGE_LENGTH, pattern=WITHOUT_NUL, description="Self-contained HTML, without scripts.")


class Report(Progress):
    """How an attempt ended.

    `unbuildable` is the commit's fault, and final. After `refused`, only other agents are offered the job. `released`
    gives it back without using up an attempt.
    """

    model_config = ConfigDict(allow_inf_nan=False)

    outcome: Outcome
    message: Text | None = None
    failed_cells: Count = 0
    items: list[Annotated[Item, AfterValidator(_check_item)]] = Field(
        default=[], max_length=limits.ENTRIES, description="A paired A/B's verdicts."
    )
    explanation: Explanation | None = None
    environment: dict[Name, ScalarValue] = Field(default={}, max_length=limits.ENTRIES)
    commits: list[Commit] = Field(default=[], max_length=2, description="What git knows of the order's commits.")
