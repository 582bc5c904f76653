"""Writes revised alerts, with the events that their changes of status call for."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, bindparam, insert, select, update

from kernelgauge_service.alerts.tables import alert_events, alerts
from kernelgauge_service.alerts.triage import inherit_triage
from kernelgauge_service.analysis.ledger import Entry, Ledger
from kernelgauge_service.analysis.status import ESTABLISHED
from kernelgauge_service.projects import Project
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.columns import now


def save_ledger(connection: Connection, project: Project, ledger: Ledger, silent: Collection[Entry]) -> None:
    """`silent` alerts pass their milestones without events, and do not make up for them later."""
    time = now()
    stored = [entry for entry in ledger.revised if entry.id in ledger.stored_verdicts]
    added = [e for e in ledger.revised if e.id not in ledger.stored_verdicts and e.status != "dismissed"]
    state = _load_state(connection, [entry.id for entry in stored])
    state |= {e.id: {"confirmed_at": None, "recovered_at": None, "announced": False} for e in added}
    merged = [entry for entry in stored if entry.superseded_by in state and _is_news(ledger, entry)]
    for entry in merged:
        heir = state[str(entry.superseded_by)]
        heir.update({name: heir[name] or state[entry.id][name] for name in ("confirmed_at", "announced")})

    events = []
    for entry in (*stored, *added):
        if _is_news(ledger, entry):
            state[entry.id]["updated_at"] = time
        for event in _pass_milestones(entry, state[entry.id], time, silent=entry in silent):
            events.append({"alert_id": entry.id, "event": event, "created_at": time})

    def row(entry: Entry) -> dict[str, Any]:
        return {**vars(entry), **state[entry.id], "cells": ledger.cells(entry)}

    if added:
        common = {"project_id": project.id, "gpu_id": ledger.gpu_id, "created_at": time}
        connection.execute(insert(alerts), [{**row(entry), **common} for entry in added])
    if stored:
        statement = update(alerts).where(alerts.c.id == bindparam("alert"))
        connection.execute(statement, [{**row(entry), "alert": entry.id} for entry in stored])
    for entry in merged:
        inherit_triage(connection, entry.id, str(entry.superseded_by))
    if events:
        connection.execute(insert(alert_events), events)


def _pass_milestones(entry: Entry, state: dict[str, Any], time: datetime, *, silent: bool) -> list[str]:
    """Note in `state` a first confirmation and a first recovery, and return the events for them."""
    passed = []
    if entry.status in ESTABLISHED and not state["confirmed_at"]:
        state.update(confirmed_at=time, announced=not silent)
        passed.append("confirmed")
    if entry.status == "recovered" and not state["recovered_at"]:
        state["recovered_at"] = time
        passed.append("recovered")
    return passed if state["announced"] and not silent else []


def _is_news(ledger: Ledger, entry: Entry) -> bool:
    return ledger.stored_verdicts.get(entry.id) != entry.verdict


def _load_state(connection: Connection, ids: list[str]) -> dict[str, dict[str, Any]]:
    query = select(*alerts.c["id", "updated_at", "confirmed_at", "recovered_at", "announced"])
    return {row.id: dict(row._mapping) for row in rows_among(connection, query, alerts.c.id, ids)}
