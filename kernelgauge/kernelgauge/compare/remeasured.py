"""What a paired A/B of a finding's cells makes of it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from kernelgauge.compare.gate import OPEN, Finding, Standing
from kernelgauge.compare.report import Item
from kernelgauge.paired.rounds import FINISHED
from kernelgauge.units import format_change


def is_worth_remeasuring(finding: Finding) -> bool:
    """A wrong result is no accident, even if the next try is right."""
    return finding.standing in OPEN and not any(cell.status == "incorrect" for cell in finding.cells)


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
        return _revised(finding, "accepted" if is_accepted else "blocks", said)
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
    """Also an A/B that is undecided about a small change may rule out the large one that was seen."""
    if again is None or again.verdict != "unknown":
        return again is not None and again.verdict in ("same", "improved")
    if again.low is None or again.high is None or (change := first.expected_change or first.change) is None:
        return False
    return again.low <= 0 <= again.high and not again.low <= change <= again.high


def _revised(finding: Finding, standing: Standing, said: str) -> Finding:
    return finding.model_copy(update={"standing": standing, "remeasured": said})
