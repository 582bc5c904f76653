"""What people decide about alerts."""

from __future__ import annotations

from collections.abc import Collection

from sqlalchemy import Connection, insert, select, update

from kernelgauge_service.alerts.models import TriageDecision
from kernelgauge_service.alerts.tables import alerts, triage_decisions
from kernelgauge_service.storage.bulk import chunks
from kernelgauge_service.storage.columns import now


def record_decision(connection: Connection, alert_ids: Collection[str], decision: TriageDecision) -> None:
    """The caller holds the project's lock, so that no merge of these alerts misses the decision."""
    for chunk in chunks(alert_ids):
        connection.execute(
            update(alerts).where(alerts.c.id.in_(chunk)).values(triage=decision.triage, updated_at=now())
        )
        connection.execute(insert(triage_decisions), [{**decision.model_dump(), "alert_id": i} for i in chunk])


def triage_history(connection: Connection, alert_id: str) -> list[TriageDecision]:
    query = select(triage_decisions).where(triage_decisions.c.alert_id == alert_id).order_by(triage_decisions.c.id)
    return [TriageDecision.model_validate(row._mapping) for row in connection.execute(query)]


def inherit_triage(connection: Connection, merged_id: str, heir_id: str) -> None:
    """An alert that nobody has looked at takes over the decisions about one that is merged into it."""
    if not triage_history(connection, heir_id):
        for decision in triage_history(connection, merged_id):
            record_decision(connection, [heir_id], decision)
