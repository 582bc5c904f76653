"""The one place where an alert's status is decided."""

from __future__ import annotations

from kernelgauge.detection import Status
from kernelgauge_service.alerts.cells import AlertCell, leading
from kernelgauge_service.analysis.findings import Finding
from kernelgauge_service.analysis.ledger import Entry
from kernelgauge_service.analysis.stretch import Stretch

ESTABLISHED: tuple[Status, ...] = ("confirmed", "recovered")


def weigh_evidence(entry: Entry, finding: Finding, stretch: Stretch) -> Status:
    """In noise, the evidence for a confirmed change can dip. It stands unless it moved or lost its other runs."""
    unmoved = stretch.position_of(entry.commit_id) == finding.commit
    if finding.evidence == "suspected" and entry.status in ESTABLISHED and unmoved and finding.kind != "failure":
        return "confirmed" if (stretch.window.commits >= finding.commit).sum() > 1 else "suspected"
    return finding.evidence


def decide_status(
    entry: Entry, evidence: Status, cells: list[AlertCell], stretch: Stretch, recovered_commit: int | None = None
) -> None:
    """`evidence` is what history says of the change, and `recovered_commit` the position where it saw it undone."""
    entry.status, entry.recovered_commit_id = evidence, None
    if evidence not in ESTABLISHED:
        return
    returns = [cell.recovered_commit_id for cell in leading(cells)]
    if None not in returns:
        entry.recovered_commit_id = max(returns, key=stretch.position_of)
    elif evidence == "recovered" and recovered_commit is not None:
        entry.recovered_commit_id = stretch.commit_at(recovered_commit)
    entry.status = "recovered" if entry.recovered_commit_id else "confirmed"
