"""The CI gate: whether a commit may be merged.

It is a short policy over a comparison's items. A maintainer's acceptance, or a paired A/B, can then revise a finding.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel, Field, computed_field

from kernelgauge.compare.descriptions import (
    describe_effect,
    describe_extent,
    describe_failures,
    describe_slice,
    of_another_series,
)
from kernelgauge.compare.paired import FINISHED
from kernelgauge.compare.report import Item, Reason, Summary, to_diagnose
from kernelgauge.compare.text import effect_text
from kernelgauge.diagnosis.diagnosis import Diagnosis, is_diagnosable
from kernelgauge.document.schema import Origin, Shard
from kernelgauge.document.shards import describe_missing, join_shards
from kernelgauge.document.units import format_change

GateVerdict = Literal["pass", "fail", "no answer"]
FindingKind = Literal["failure", "regression", "improvement"]
# Gravest first.
Standing = Literal[
    "blocks",
    "disturbed",
    "uncertain",
    "undecided",
    "accepted",
    "checks revised",
    "stray",
    "not reproduced",
    "inherited",
    "muted",
    "improved",
]
GapKind = Literal[
    "error",
    "no results",
    "missing shard",
    "not analysed",
    "interrupted",
    "nothing measured",
    "no baseline",
    "not judged",
]

STANDINGS: tuple[Standing, ...] = get_args(Standing)
OPEN: tuple[Standing, ...] = (
    "blocks",
    "disturbed",
    "uncertain",
    "stray",
)  # what an acceptance or an A/B can still change
UNSETTLED: tuple[Standing, ...] = ("disturbed", "uncertain", "undecided")
AWAITED: tuple[GapKind, ...] = ("no results", "missing shard", "not analysed")

_MOST_CELLS = 100
# How a cell that looks slower counts, by the reason why it is not `regressed`.
_DOUBTS: dict[Reason | None, Standing] = {
    "unconfirmed": "stray",
    "disturbed": "disturbed",
    "inherited": "inherited",
    "other environment": "uncertain",
    "distant baseline": "uncertain",
    "tainted baseline": "uncertain",
}


class Acceptance(BaseModel):
    """A benchmark that a maintainer waives for one pull request: it need not be judged, and may be so much slower."""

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
    diagnosis: Diagnosis | None = Field(default=None, description="Of the worst series that times the kernels.")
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
    benchmark: str | None = Field(default=None, description="With `reason` and `cell_count`, for `not judged`.")
    reason: Reason | None = None
    cell_count: int | None = None
    acceptance: Acceptance | None = Field(default=None, description="For one that is waived.")


class Gate(BaseModel):
    commit: str
    base: str | None = Field(default=None, description="The merge base; on a tracked branch, the last measured commit.")
    pull_request: int | None = None
    gpus: list[str] = Field(default=[], description="Those that measured the commit.")
    summary: Summary = Field(default=Summary(), description="Of the comparison.")
    findings: list[Finding] = Field(default=[], description="Worst first.")
    gaps: list[Gap] = []
    waived: list[Gap] = Field(default=[], description="Gaps that a maintainer lets pass.")
    notes: list[str] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> GateVerdict:
        standings = {finding.standing for finding in self.findings}
        if "blocks" in standings:
            return "fail"
        return "no answer" if self.gaps or standings.intersection(UNSETTLED) else "pass"


class Scope(NamedTuple):
    """The benchmarks and scripts that `--changed` left out of a commit's runs, and whether nothing was left."""

    unaffected: list[str]
    is_empty: bool

    @classmethod
    def of(cls, runs: Sequence[tuple[Origin | None, int]]) -> Scope:
        """`runs` has each one's origin and number of results. A benchmark that gave none is still among the sources."""
        unaffected = sorted({name for origin, _ in runs if origin for name in origin.unaffected})
        return cls(unaffected, all(one and one.unaffected and not (one.sources or count) for one, count in runs))


def judge_items(gpu: str, items: Sequence[Item]) -> tuple[list[Finding], list[Gap]]:
    """One GPU model's."""
    groups: dict[tuple[str, FindingKind, Standing], list[Item]] = defaultdict(list)
    unjudged: dict[tuple[str, Reason | None], list[Item]] = defaultdict(list)
    of_benchmark: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        of_benchmark[item.benchmark].append(item)
        if found := _classify(item):
            groups[(item.benchmark, *found)].append(item)
        elif item.unjudged:
            unjudged[item.benchmark, item.reason].append(item)
    findings = [_finding(kind, standing, cells, of_benchmark[name]) for (name, kind, standing), cells in groups.items()]
    if unjudged and all(item.base is None for item in items) and {reason for _, reason in unjudged} == {"no baseline"}:
        return findings, [Gap(kind="no baseline", gpu=gpu)]
    gaps = [
        Gap(kind="not judged", gpu=gpu, benchmark=name, reason=reason, cell_count=len({item.cell for item in own}))
        for (name, reason), own in unjudged.items()
    ]
    tried = [item for item in items if item.is_new or (item.verdict != "missing" and not item.already_failed)]
    return findings, gaps if gaps or tried else [Gap(kind="nothing measured", gpu=gpu)]


def _classify(item: Item) -> tuple[FindingKind, Standing] | None:
    if item.verdict == "improved":
        return ("improvement", "improved") if item.gates else None
    if item.verdict == "failed":
        standing: Standing = "checks revised" if item.is_new else "disturbed" if item.unjudged else "blocks"
        standing = "inherited" if item.already_failed else standing
        return "failure", standing if item.gates else "muted"
    if item.verdict == "regressed":
        return "regression", "blocks" if item.gates else "muted"
    if item.reason in _DOUBTS and item.worsening > 0:
        doubt = _DOUBTS[item.reason]
        return "regression", "muted" if not item.gates else "uncertain" if doubt == "stray" and item.unjudged else doubt
    return None


def _finding(kind: FindingKind, standing: Standing, items: list[Item], of_benchmark: Sequence[Item]) -> Finding:
    if kind == "failure":  # every series of a failed cell has an item
        items = list({(item.cell, item.lane): item for item in reversed(items)}.values())[::-1]
    items = sorted(items, key=lambda item: -abs(item.worsening))
    worst = items[0]
    return Finding(
        standing=standing,
        kind=kind,
        gpu=worst.gpu,
        benchmark=worst.benchmark,
        summary=_summary(items, of_benchmark),
        diagnosis=_diagnosis(worst, items),
        slowdown=worst.worsening if kind != "failure" and math.isfinite(worst.worsening) else None,
        cell_count=len({item.cell for item in items}),
        cells=items[:_MOST_CELLS],
    )


def _summary(items: Sequence[Item], of_benchmark: Sequence[Item]) -> str:
    """A finding's summary, worded like an alert's. It covers the cells that moved in the worst one's metric."""
    worst = items[0]
    if worst.expected is None or worst.head is None:
        effect = describe_failures({str(item.status) for item in items})
    else:
        items, of_benchmark = ([one for one in some if one.metric == worst.metric] for some in (items, of_benchmark))
        effect = describe_extent([item.expected_change for item in items])
        effect += describe_effect(
            worst.expected, worst.head, worst.expected_change, worst.metric or "", worst.unit or ""
        )
    matrix = list(dict.fromkeys(item.cell for item in of_benchmark if item.verdict != "missing"))
    moved = {item.cell for item in items}
    chosen = [index for index, cell in enumerate(matrix) if cell in moved]
    return f"{effect} {describe_slice([{'provider': cell.provider, **cell.params} for cell in matrix], chosen)}"


def _diagnosis(worst: Item, items: Iterable[Item]) -> Diagnosis | None:
    """The diagnosis of the worst of `items` that times the kernels, worded to follow a summary of `worst`."""
    item = next(iter(to_diagnose(items)), None)
    if item and item.diagnosis and not is_diagnosable(worst.metric, worst.timer):
        return of_another_series(item.diagnosis, effect_text(item))
    return item.diagnosis if item else None


def describe_coverage(items: Iterable[Item]) -> Iterator[str]:
    """What a pass does not cover."""
    reasons = Counter(item.reason for item in items if item.reason and not item.unjudged and not _classify(item))
    if reasons:
        yield f"Not judged: {', '.join(f'{count:,} series ({reason})' for reason, count in sorted(reasons.items()))}."


def with_acceptance(finding: Finding, acceptance: Acceptance) -> Finding:
    """No acceptance excuses a failure. One without a size excuses only what could not be judged."""
    if finding.kind != "regression" or finding.standing not in OPEN:
        return finding
    accepted = acceptance.covers(finding.slowdown) or (not acceptance.up_to and finding.standing in UNSETTLED)
    return finding.model_copy(
        update={"acceptance": acceptance, "standing": "accepted" if accepted else finding.standing}
    )


class RunFacts(NamedTuple):
    shard: Shard | None
    interrupted: bool


def gaps_in_runs(gpu: str, runs: Sequence[RunFacts]) -> list[Gap]:
    groups = join_shards(run.shard for run in runs if run.shard)
    gaps = [Gap(kind="missing shard", gpu=gpu, detail=describe_missing(group)) for group in groups if group.missing]
    shares = [(run.shard and (run.shard.index, run.shard.count), run.interrupted) for run in runs]
    if any(interrupted and (share, False) not in shares for share, interrupted in shares):
        gaps.append(Gap(kind="interrupted", gpu=gpu))
    return gaps


def is_worth_remeasuring(finding: Finding) -> bool:
    """A wrong result is no accident, even if the next try is right. But an A/B puts the base to revised checks too."""
    is_wrong = any(cell.status == "incorrect" for cell in finding.cells)
    return finding.standing == "checks revised" or (finding.standing in OPEN and not is_wrong)


def settled_by(finding: Finding, paired: Iterable[Item], *, lacks_series: bool = False) -> Finding:
    """`lacks_series` tells that the commit's runs left some out, which a script's crash may have cost."""
    by_series = {item.series_key: item for item in paired}
    if finding.kind == "failure":
        cells = {cell.cell for cell in finding.cells}
        return _settled_failure(finding, [item for item in by_series.values() if item.cell in cells], lacks_series)
    pairs = [(cell, by_series.get(cell.series_key)) for cell in finding.cells]
    if slower := [again for _, again in pairs if again and again.verdict == "regressed"]:
        worst = max(item.worsening for item in slower)
        is_accepted = finding.acceptance is not None and finding.acceptance.covers(worst)
        said = f"reproduced in {len(slower)} of {len(pairs)} series{_at_worst(slower)}"
        diagnosis = _diagnosis(finding.cells[0], slower) or finding.diagnosis
        return _revised(finding, "accepted" if is_accepted else "blocks", said, diagnosis)
    if still_open := [again for first, again in pairs if not _refutes(again, first)]:
        why = next((again.note for again in still_open if again and again.note), "not in the suites that were run")
        return undecided(finding, f"no answer for {len(still_open)} of {len(pairs)} series: {why}")
    return _revised(finding, "not reproduced", f"the slowdown is absent from {len(pairs)} of {len(pairs)} series")


def undecided(finding: Finding, why: str) -> Finding:
    """A slowdown must reproduce to block. A crash needs no A/B, and what was doubted anyway stays so."""
    stays = finding.kind == "failure" or finding.standing == "stray"
    return _revised(finding, finding.standing if stays else "undecided", why)


def _settled_failure(finding: Finding, again: Sequence[Item], lacks_series: bool) -> Finding:
    failed = [item for item in again if item.verdict == "failed"]
    if any(not item.already_failed for item in failed):
        return _revised(finding, "blocks", "it failed again")
    if slower := [item for item in again if item.verdict == "regressed"]:  # a timeout, most likely
        return _revised(finding, "blocks", f"it ran this time, but slower{_at_worst(slower)}")
    ran = [item for item in again if item.verdict != "missing" and item.head is not None]
    if {item.cell for item in (*failed, *ran)} != {cell.cell for cell in finding.cells}:
        return undecided(finding, "not every cell could be run again")
    if failed:
        return _revised(finding, "inherited", "the base fails too")
    if lacks_series and any(item.metric == FINISHED for item in ran):
        return _revised(finding, "undecided", "it ran this time, but its cells are not measured; run the job again")
    return _revised(finding, "not reproduced", "it ran this time")


def _at_worst(slower: Sequence[Item]) -> str:
    change = max(slower, key=lambda item: item.worsening).change
    return "" if change is None else f", at worst {format_change(change)}"


def _refutes(again: Item | None, first: Item) -> bool:
    """Whether the A/B rules out the change first seen. One that is undecided can, if its interval excludes it."""
    if again is None or again.verdict != "unknown":
        return again is not None and again.verdict in ("same", "improved")
    if again.low is None or again.high is None or (change := first.expected_change or first.change) is None:
        return False
    return again.low <= 0 <= again.high and not again.low <= change <= again.high


def _revised(finding: Finding, standing: Standing, said: str, diagnosis: Diagnosis | None = None) -> Finding:
    """Only a slowdown that the A/B bears out keeps a diagnosis."""
    return finding.model_copy(update={"standing": standing, "remeasured": said, "diagnosis": diagnosis})
