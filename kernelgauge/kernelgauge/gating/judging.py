"""Turns one GPU model's runs into findings and gaps."""

from __future__ import annotations

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kernelgauge.cells import Cell
from kernelgauge.comparing.items import TOO_NOISY, Evidence, list_items
from kernelgauge.comparing.report import Item, Summary
from kernelgauge.detection.proposal import Doubt, review_proposal
from kernelgauge.document import PullRequest
from kernelgauge.explanations.effects import describe_effect, describe_failures
from kernelgauge.explanations.slices import describe_slice
from kernelgauge.gating.verdict import OPEN, Acceptance, Finding, FindingKind, Gap, GapKind, Gate, Standing
from kernelgauge.wording import short_sha

_MOST_CELLS = 100
_UNEVEN = 0.7  # if the typical cell moved by less than this share of the worst, the sentence says "up to"
_KINDS: dict[str, FindingKind] = {"failed": "failure", "regressed": "regression", "improved": "improvement"}
_NOT_JUDGED = {
    "missing": "skipped or left out",
    "no baseline": "with no baseline",
    "tainted": "tainted",
    TOO_NOISY: TOO_NOISY,
}


class Judgement(NamedTuple):
    items: list[Item]
    findings: list[Finding]
    gaps: list[Gap]


def judge_gpu(evidence: Evidence, *, look_ahead: bool = True) -> Judgement:
    review = review_proposal(evidence.history, evidence.position, evidence.head, look_ahead=look_ahead)
    items = list_items(evidence.labels, review.comparison, evidence.head, evidence.outcomes, evidence.base_failures)
    trusted_failures = {outcome.cell for outcome in evidence.outcomes if not outcome.tainted}
    groups: dict[tuple[str, FindingKind, Standing], list[Item]] = defaultdict(list)
    of_benchmark: dict[str, list[Item]] = defaultdict(list)
    for column, item in enumerate(items):
        of_benchmark[item.benchmark].append(item)
        if item.verdict == "failed":
            doubt: Doubt | None = None if item.cell in trusted_failures else "disturbed"
            groups[item.benchmark, "failure", _standing(item, doubt)].append(item)
        elif item.verdict == "regressed" or (item.verdict == "improved" and item.gates and not review.doubts[column]):
            groups[item.benchmark, _KINDS[item.verdict], _standing(item, review.doubts[column])].append(item)
    findings = [_finding(kind, standing, cells, of_benchmark[name]) for (name, kind, standing), cells in groups.items()]
    gap = _gap(items)
    return Judgement(items, findings, [Gap(kind=gap, gpu=evidence.labels.gpu)] if gap else [])


def join_judgements(
    commit: str, base: str | None, request: PullRequest | None, judgements: Mapping[str, Judgement], *, landed: bool
) -> Gate:
    """`judgements` are by GPU model. The merge base that `request` states may be newer than any known commit."""
    items = [item for judgement in judgements.values() for item in judgement.items]
    notes, stated_base = list(_notes(items)), request.base if request else None
    if landed:  # it answers for every commit since the last measured one
        base = min(((i.commits_back, i.base_commit) for i in items if i.base_commit), default=(0, base))[1]
    elif base and stated_base and stated_base != base:
        unmeasured = f"The merge base {short_sha(stated_base)} has not been measured"
        notes.append(f"{unmeasured}, so what changed on its branch since {short_sha(base)} counts too.")
    return Gate(
        commit=commit,
        base=base if landed else stated_base or base,
        pull_request=request.number if request else None,
        gpus=list(judgements),
        summary=Summary.model_validate(Counter(item.verdict for item in items)),
        findings=[finding for judgement in judgements.values() for finding in judgement.findings],
        gaps=[gap for judgement in judgements.values() for gap in judgement.gaps],
        notes=notes,
    )


def with_acceptance(finding: Finding, acceptance: Acceptance) -> Finding:
    """No acceptance excuses a failure."""
    if finding.kind != "regression" or finding.standing not in OPEN:
        return finding
    standing = "accepted" if acceptance.covers(finding.slowdown) else finding.standing
    return finding.model_copy(update={"acceptance": acceptance, "standing": standing})


def _notes(items: Sequence[Item]) -> Iterator[str]:
    """What a pass does not cover."""
    reasons = Counter(item.note if item.verdict == "unknown" else item.verdict for item in items)
    if counts := [f"{reasons[reason]:,} series {words}" for reason, words in _NOT_JUDGED.items() if reasons[reason]]:
        yield f"Not judged: {', '.join(counts)}."


def _standing(item: Item, doubt: Doubt | None) -> Standing:
    if item.verdict == "improved":
        return "improved"
    if not item.gates:
        return "muted"
    return "inherited" if item.already_failed else doubt or "blocks"


def _finding(kind: FindingKind, standing: Standing, items: list[Item], of_benchmark: Sequence[Item]) -> Finding:
    if kind == "failure":  # every series of a failed cell has an item
        items = list({item.cell: item for item in reversed(items)}.values())[::-1]
    items = sorted(items, key=lambda item: -abs(item.worsening))
    worst = items[0]
    return Finding(
        standing=standing,
        kind=kind,
        gpu=worst.gpu,
        benchmark=worst.benchmark,
        summary=_summary(items, of_benchmark),
        slowdown=worst.worsening if kind != "failure" and math.isfinite(worst.worsening) else None,
        cell_count=len({item.cell for item in items}),
        cells=items[:_MOST_CELLS],
    )


def _summary(items: Sequence[Item], of_benchmark: Sequence[Item]) -> str:
    """As an alert's: it speaks of the cells that moved in the worst one's metric."""
    worst = items[0]
    if worst.base is None or worst.head is None:
        effect = describe_failures({(item.note or "").partition(":")[0] for item in items})
    else:
        items, of_benchmark = ([one for one in some if one.metric == worst.metric] for some in (items, of_benchmark))
        effect = describe_effect(worst.base, worst.head, worst.change, worst.metric or "", worst.unit or "")
        if worst.change and statistics.median(abs(item.change or 0) for item in items) < _UNEVEN * abs(worst.change):
            effect = f"up to {effect}"
    matrix: list[Cell] = list(dict.fromkeys(item.cell for item in of_benchmark if item.verdict != "missing"))
    moved = {item.cell for item in items}
    chosen = [index for index, cell in enumerate(matrix) if cell in moved]
    return f"{effect} {describe_slice([{'provider': cell.provider, **cell.params} for cell in matrix], chosen)}"


def _gap(items: Sequence[Item]) -> GapKind | None:
    """Why these items cannot pass, even with no finding among them."""
    measured = [item for item in items if item.verdict not in ("failed", "missing")]
    if any(item.gates for item in items):
        measured = [item for item in measured if item.gates]
    unknown = [item.note for item in measured if item.verdict == "unknown"]
    if not measured:
        failed = any(item.verdict == "failed" and item.gates and not item.already_failed for item in items)
        return None if failed else "nothing measured"
    if 2 * unknown.count("tainted") > len(measured):
        return "tainted"
    if len(unknown) < len(measured):
        return None
    return "too noisy" if TOO_NOISY in unknown else "no baseline"
