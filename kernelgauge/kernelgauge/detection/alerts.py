"""The state of an alert and of its cells. Commits and runs are ids here, since an alert outlives every window."""

from __future__ import annotations

import math
import secrets
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from kernelgauge.detection.detector import Cause
from kernelgauge.detection.lanes import NO_LANE, Timeline
from kernelgauge.detection.thresholds import T

Kind = Literal["regression", "improvement", "failure"]
Status = Literal["suspected", "confirmed", "recovered", "dismissed"]
Triage = Literal["acknowledged", "expected", "noise"]
Dismissal = Literal["not borne out", "refuted", "left the branch", "excluded", "settings", "superseded"]
AgentVerdict = Literal["code", "environment", "noise", "cleared"]

ESTABLISHED: tuple[Status, ...] = ("confirmed", "recovered")
CLOSING: tuple[Triage, ...] = ("expected", "noise")


class AlertCell(NamedTuple):
    """One series that moved in one lane, or one cell that failed. It is stored as an array, so only append fields."""

    cell_id: int
    base_run_id: int  # the last run without the change
    run_id: int  # the first with it
    worse: bool = True
    recovered_commit_id: int | None = None
    failure: str | None = None  # the cell's status; the next six fields are for the other kinds
    series_id: int | None = None
    before: float = 0.0
    after: float = 0.0
    change: float | None = None
    low: float | None = None
    high: float | None = None
    lane: str | None = None  # its name, where the benchmark has several
    revision: int = 1  # of the timer that it is now followed by,
    scale: float = 1.0  # which reads this many times what the first one did

    @property
    def slowdown(self) -> float:
        """The size of the change, either way. Half the bandwidth is as much as twice the time."""
        smaller = min(abs(self.before), abs(self.after))
        return abs(self.after - self.before) / smaller if smaller else math.inf

    @property
    def noise(self) -> float:
        """The width of the change's interval."""
        return (self.high or 0) - (self.low or 0)

    def is_faint(self, min_effect: float) -> bool:
        return self.slowdown < max(T.growth_effects * min_effect, 2 * self.noise)

    def leading_to(self, after: float) -> AlertCell:
        return self._replace(after=after, change=(after - self.before) / abs(self.before) if self.before else None)


CellKey = tuple[int, int | None, int, bool, bool]


def key_of(cell: AlertCell, timeline: Timeline) -> CellKey:
    """Equal for the same thing going the same way in the same lane."""
    lane = timeline.run(cell.run_id).lane if cell.run_id in timeline.order else NO_LANE
    return cell.cell_id, cell.series_id, lane, cell.worse, cell.failure == "incorrect"


def leading(cells: list[AlertCell]) -> list[AlertCell]:
    """The cells that must come back for the alert to recover: those that got worse, or all of an improvement."""
    return [cell for cell in cells if cell.worse] or cells


def standing(cells: list[AlertCell]) -> list[AlertCell]:
    return [cell for cell in leading(cells) if cell.recovered_commit_id is None]


def kind_of(cells: list[AlertCell]) -> Kind:
    return "failure" if cells[0].failure else "regression" if any(cell.worse for cell in cells) else "improvement"


def worst_first(cells: Iterable[AlertCell]) -> list[AlertCell]:
    return sorted(cells, key=lambda cell: (not cell.worse, -cell.slowdown))


def outgrows(cells: list[AlertCell], seen: list[AlertCell], min_effect: float) -> bool:
    """Whether a change is of another kind than the one `seen`, in other cells, or clearly larger."""
    if kind_of(cells) != kind_of(seen):
        return True
    sizes = {(cell.cell_id, cell.series_id, cell.failure): cell.slowdown for cell in reversed(leading(seen))}
    for cell in standing(cells):
        size = sizes.get((cell.cell_id, cell.series_id, cell.failure), 0.0)
        if cell.slowdown > size + max(T.growth_effects * min_effect, T.growth_share * size, cell.noise):
            return True
    return False


class Proof(NamedTuple):
    """The outcome of the paired A/Bs that agents ran for an alert."""

    verdict: AgentVerdict
    good_commit_id: int
    bad_commit_id: int
    later_runs: Collection[int]  # that arrived after them


class LastMeasured(NamedTuple):
    """When some cells were last measured, and how often they usually are. It is stored as an array."""

    commit_id: int
    time: float
    commits: float
    seconds: float


@dataclass(eq=False)
class AlertState:
    """The fields of an alert that judging decides."""

    benchmark: str
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    kind: Kind = "regression"
    status: Status = "suspected"
    dismissal: Dismissal | None = None
    commit_id: int = 0
    base_commit_id: int = 0
    recovered_commit_id: int | None = None
    superseded_by: str | None = None
    cause: Cause = "unknown"
    drift: bool = False
    schedules: dict[str, LastMeasured] = field(default_factory=dict)  # of the standing cells, by their first run
    triage: Triage | None = None
    proof: Proof | None = None
    load: Callable[[], list[AlertCell]] = list  # most alerts are too old for a run to need their cells

    @cached_property
    def stored_cells(self) -> list[AlertCell]:
        return self.load()

    @cached_property
    def cells(self) -> list[AlertCell]:
        return self.stored_cells

    @property
    def verdict(self) -> tuple[object, ...]:
        """The fields whose change counts as an update of the alert."""
        commit_ids = (self.commit_id, self.base_commit_id, self.recovered_commit_id)
        return self.kind, self.status, self.dismissal, self.superseded_by, self.cause, *commit_ids


@dataclass(eq=False)
class Finding:
    """A change or a failure that one window shows. Its commits are positions on the branch."""

    benchmark: str
    commit: int
    base_commit: int
    confirmed: bool
    cause: Cause
    cells: list[AlertCell]  # worst first
    drift: bool = False
    brief: bool = False  # too few runs had it for its end to count as a change
