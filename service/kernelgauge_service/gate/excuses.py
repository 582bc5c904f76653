"""Finds the accepted slowdown that may excuse a finding."""

from __future__ import annotations

from sqlalchemy import Connection

from kernelgauge.gating.judging import with_acceptance
from kernelgauge.gating.verdict import Gate
from kernelgauge_service.gate.acceptances import list_acceptances
from kernelgauge_service.gate.merges import merged_requests
from kernelgauge_service.projects import Project


def excused(connection: Connection, project: Project, gate: Gate, request: int | None, *, landed: bool) -> Gate:
    """By the acceptances of its pull request, or of `request`, and of those merged since a finding's baseline."""
    request = gate.pull_request if request is None else request
    last_merged = gate.commit if landed else gate.base
    accepted = list_acceptances(connection, project)
    revised = []
    for finding in gate.findings:
        candidates = {one.pull_request: one for one in reversed(accepted) if one.benchmark == finding.benchmark}
        numbers = {request}.intersection(candidates)
        if candidates and last_merged and finding.kind == "regression":
            numbers |= merged_requests(connection, project, finding.cells[0].base_commit, last_merged, candidates)
        widest = max((one for n, one in candidates.items() if n in numbers), key=lambda one: one.up_to, default=None)
        revised.append(with_acceptance(finding, widest) if widest else finding)
    revised.sort(key=lambda finding: finding.rank)
    return gate.model_copy(update={"pull_request": request, "findings": revised})
