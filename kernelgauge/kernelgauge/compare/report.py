"""The result of a comparison: an item for each series, and a verdict over them all."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field

from kernelgauge.diagnosis.diagnosis import Diagnosis, is_diagnosable
from kernelgauge.document.cells import Cell, Params
from kernelgauge.document.schema import Status
from kernelgauge.document.units import Better

ItemVerdict = Literal["regressed", "improved", "same", "unknown", "failed", "missing", "slower", "faster"]
Verdict = Literal["failed", "regressed", "suspected", "improved", "clean", "unknown", "not measured"]

Reason = Literal[
    "too noisy",
    "unconfirmed",
    "disturbed",
    "inherited",
    "other environment",
    "distant baseline",
    "tainted baseline",
    "tainted",
    "no baseline",
    "other timer",
    "other axes",
    "timer revised",
    "checks revised",
    "new",
    "skipped",
    "skipped at the base",
    "not measured",
]

REASON_NOTES: dict[Reason, str] = {
    "too noisy": "too noisy to tell",
    "unconfirmed": "one run cannot tell it from an outlier",
    "disturbed": "the run was disturbed",
    "inherited": "the base's branch has it too",
    "other environment": "the baseline is from another environment",
    "distant baseline": "commits since the baseline may be to blame",
    "tainted baseline": "the base's value is tainted",
    "tainted": "tainted",
    "no baseline": "no baseline",
    "other timer": "the baseline is from another timer",
    "other axes": "the baseline has other axes",
    "timer revised": "the timer's method has changed since the baseline",
    "checks revised": "it last passed before the runner's checks became stricter",
    "new": "no baseline",
    "skipped": "skipped",
    "skipped at the base": "skipped, as at the base",
    "not measured": "not measured",
}
_RANK = {"failed": 0, "regressed": 1, "slower": 1, "unknown": 3, "same": 4, "improved": 5, "faster": 5, "missing": 6}
_RANK_OF_OLD_FAILURE = 2
_MISLEADING = 0.02


@dataclass(slots=True)
class Item:
    """One series in one lane. A cell that failed and has no known series is one item with no metric."""

    verdict: ItemVerdict
    gpu: str
    benchmark: str
    params: Params
    provider: str
    gates: Annotated[bool, Field(description="False for a muted benchmark or a provider that is only for comparison.")]
    series_id: int | None = None
    metric: str | None = None
    timer: str | None = None
    unit: str | None = None
    better: Better | None = None
    base: Annotated[float | None, Field(description="As measured at `base_commit`.")] = None
    head: float | None = None
    change: Annotated[float | None, Field(description="In value: 0.12 is 12% more. Null from zero.")] = None
    low: Annotated[float | None, Field(description="With `high`, a 95% interval for `change`.")] = None
    high: float | None = None
    base_commit: Annotated[str | None, Field(description="The nearest commit that measured the series.")] = None
    commits_back: Annotated[int | None, Field(description="How far `base_commit` is behind the base.")] = None
    already_failed: Annotated[bool, Field(description="The cell fails at the base too.")] = False
    note: Annotated[str | None, Field(description="Why it is failed, missing or unknown, in words.")] = None
    expected: Annotated[float | None, Field(description="History's level at the base. The verdict rests on it.")] = None
    expected_change: Annotated[float | None, Field(description="Of `head`, from `expected`.")] = None
    reason: Annotated[
        Reason | None, Field(description="Why it is missing or unknown, or its failure may not count.")
    ] = None
    status: Annotated[Status | None, Field(description="Of a cell that failed or was skipped at the head.")] = None
    lane: Annotated[str | None, Field(description="Where the head was measured in several.")] = None
    unjudged: Annotated[bool, Field(description="It was tried and has no answer, so the gate cannot pass.")] = False
    diagnosis: Annotated[
        Diagnosis | None, Field(description="Of the series that regressed most, for each benchmark and provider.")
    ] = None

    @property
    def cell(self) -> Cell:
        return Cell(self.benchmark, self.params, self.provider)

    @property
    def is_new(self) -> bool:
        """Whether it passes without a verdict, as there is nothing yet to hold it against."""
        return self.reason in ("new", "timer revised", "checks revised")

    @property
    def rests_on_history(self) -> bool:
        """Whether the base's own value would mislead about the verdict."""
        return self.expected_change is not None and abs(self.expected_change - (self.change or 0)) >= _MISLEADING

    @property
    def series_key(self) -> tuple[Cell, str | None, str | None]:
        """Equal for one series in two comparisons."""
        return self.cell, self.metric, self.timer

    @property
    def worsening(self) -> float:
        """Larger is worse. Half the bandwidth is as bad as twice the time."""
        base = self.base if self.expected is None else self.expected
        if base is None or self.head is None or base == self.head:
            return 0.0
        worse, better = (self.head, base) if self.better == "lower" else (base, self.head)
        return (worse - better) / abs(better) if better else math.copysign(math.inf, worse)


def to_diagnose(items: Iterable[Item]) -> list[Item]:
    """The series that regressed most, of each benchmark and provider."""
    regressed = (item for item in items if item.verdict == "regressed" and is_diagnosable(item.metric, item.timer))
    in_order = sorted(regressed, key=attrgetter("worsening"))
    return list({(item.benchmark, item.provider): item for item in in_order}.values())[::-1]


class Summary(BaseModel):
    regressed: int = 0
    improved: int = 0
    same: int = 0
    unknown: int = 0
    failed: int = 0
    missing: int = 0
    slower: int = 0
    faster: int = 0


class Side(BaseModel):
    name: str = Field(description="As it was asked for: a sha, a branch, a tag or a file.")
    commit: str
    gpu: str | None = Field(default=None, description="Only when two GPU models are compared.")


class Report(BaseModel):
    base: Side | None = Field(description="Null when none was named and the head's ancestry gives none.")
    head: Side
    verdict: Verdict = Field(description="Over the items that gate. Failures that the base has too do not count.")
    summary: Summary
    notes: list[str] = Field(description="What to know before trusting the numbers.")
    items: list[Item] = Field(description="Worst first.")


class _Kind(NamedTuple):
    verdict: ItemVerdict
    gates: bool
    already_failed: bool
    unjudged: bool
    is_new: bool


def build_report(
    base: Side | None, head: Side, items: Iterable[Item], notes: Iterable[str], *, as_gate: bool = False
) -> Report:
    """Sort the items, worst first, and give the verdict over them all.

    A report of only new series is clean only with `as_gate`. Two sides that a user chose must have something to
    compare.
    """
    by_fields: dict[tuple[ItemVerdict, bool, bool, bool, bool], list[Item]] = defaultdict(list)
    for item in items:
        by_fields[item.verdict, item.gates, item.already_failed, item.unjudged, item.is_new].append(item)
    groups = {_Kind(*fields): group for fields, group in by_fields.items()}
    counts: Counter[str] = Counter()
    tiers: dict[tuple[int, bool], list[Item]] = defaultdict(list)
    for kind, group in groups.items():
        counts[kind.verdict] += len(group)
        tiers[_tier(kind)] += group
    ranked = [item for tier in sorted(tiers) for item in sorted(tiers[tier], key=attrgetter("worsening"), reverse=True)]
    return Report.model_construct(
        base=base,
        head=head,
        verdict=_verdict(groups, as_gate),
        summary=Summary(**counts),
        notes=list(dict.fromkeys(notes)),
        items=ranked,
    )


def _tier(kind: _Kind) -> tuple[int, bool]:
    rank = (
        _RANK_OF_OLD_FAILURE
        if kind.already_failed or (kind.verdict == "failed" and kind.is_new)
        else _RANK[kind.verdict]
    )
    return rank, rank <= _RANK_OF_OLD_FAILURE and not kind.gates


def _verdict(kinds: Collection[_Kind], as_gate: bool) -> Verdict:
    gating = {
        kind.verdict for kind in kinds if kind.gates and not (kind.already_failed or kind.unjudged or kind.is_new)
    }
    if "failed" in gating:
        return "failed"
    if "regressed" in gating:
        return "regressed"
    if any(kind.unjudged for kind in kinds):
        return "unknown"
    if "improved" in gating:
        return "improved"
    found = {kind.verdict for kind in kinds}
    if found & {"same", "regressed", "improved", "slower", "faster"} or (as_gate and any(k.is_new for k in kinds)):
        return "clean"
    return "unknown" if found - {"missing"} else "not measured"
