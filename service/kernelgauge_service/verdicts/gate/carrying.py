"""Carries an accepted slowdown to the alert that it raises once it is merged."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select

from kernelgauge.compare.gate import Acceptance
from kernelgauge_service.projects import Project
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.columns import now
from kernelgauge_service.storage.tables import commits
from kernelgauge_service.verdicts.alerts.cells import load_cells
from kernelgauge_service.verdicts.alerts.models import TriageDecision
from kernelgauge_service.verdicts.alerts.tables import alerts
from kernelgauge_service.verdicts.alerts.triage import SERVER, record_decision, triage_history
from kernelgauge_service.verdicts.gate.acceptances import list_acceptances
from kernelgauge_service.verdicts.gate.merges import merged_requests

DECIDED_BY = "the CI gate"


class _Alert(NamedTuple):
    id: str
    benchmark: str
    kind: str
    triage: str | None
    sha: str
    base: str


def carry_to_alerts(connection: Connection, project: Project, alert_ids: Iterable[str]) -> None:
    """For alerts that have just been revised. The caller holds the project's lock."""
    if (ids := list(alert_ids)) and (accepted := list_acceptances(connection, project)):
        _carry(connection, project, ids, accepted)


def carry_to_benchmark(connection: Connection, project: Project, benchmark: str) -> None:
    """After one of its slowdowns was accepted or withdrawn. The caller holds the project's lock."""
    query = select(alerts.c.id).where(alerts.c.project_id == project.id, alerts.c.benchmark == benchmark)
    _carry(connection, project, connection.scalars(query).all(), list_acceptances(connection, project))


def _carry(connection: Connection, project: Project, ids: Sequence[str], accepted: Sequence[Acceptance]) -> None:
    """Triage as `expected` what is covered, and take that back from what no longer is. A person's decision stands."""
    base = commits.alias()
    query = select(*alerts.c["id", "benchmark", "kind", "triage"], commits.c.sha, base.c.sha)
    query = query.join_from(alerts, commits, commits.c.id == alerts.c.commit_id)
    query = query.join(base, base.c.id == alerts.c.base_commit_id).where(alerts.c.status != "dismissed")
    rows = rows_among(connection, query, alerts.c.id, ids)
    for alert in map(_Alert._make, rows):
        covering = _covering(connection, project, alert, accepted)
        if alert.triage == (wanted := "expected" if covering else None):
            continue
        if all(earlier.decided_by in (DECIDED_BY, SERVER) for earlier in triage_history(connection, alert.id)):
            decision = {"triage": wanted, "note": _note(covering), "link": None, "decided_at": now()}
            record_decision(connection, [alert.id], TriageDecision(decided_by=DECIDED_BY, **decision))


def _covering(
    connection: Connection, project: Project, alert: _Alert, accepted: Sequence[Acceptance]
) -> Acceptance | None:
    of_benchmark = [one for one in accepted if one.benchmark == alert.benchmark and alert.kind == "regression"]
    if not of_benchmark:
        return None
    merged = merged_requests(connection, project, alert.base, alert.sha, {one.pull_request for one in of_benchmark})
    slowdown = max((cell.slowdown for cell in load_cells(connection, alert.id) if cell.worse), default=None)
    return next((one for one in of_benchmark if one.pull_request in merged and one.covers(slowdown)), None)


def _note(acceptance: Acceptance | None) -> str:
    if acceptance is None:
        return "No accepted slowdown covers it any more."
    allowed = f"up to {acceptance.up_to * 100:g}% for pull request {acceptance.pull_request}"
    return f"Accepted {allowed}, by {acceptance.accepted_by}" + (f": {acceptance.reason}" if acceptance.reason else ".")
