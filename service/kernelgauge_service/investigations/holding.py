"""Which alerts are about to learn their commit. A notification is worth far more if it names that."""

from __future__ import annotations

from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import ColumnElement, Connection, select

from kernelgauge_service.agents.registry import online_gpus
from kernelgauge_service.investigations.budget import load_budget
from kernelgauge_service.investigations.cases import IS_OPEN, Case, awaiting_investigation, find_cases
from kernelgauge_service.projects import Project
from kernelgauge_service.storage.columns import now
from kernelgauge_service.storage.tables import projects, runs
from kernelgauge_service.verdicts.alerts.tables import alerts
from kernelgauge_service.verdicts.analysis.queue import pending_gpus

_LONGEST_HOLD = timedelta(hours=3)  # six steps whose builds take half an hour


def held_alerts(connection: Connection, alert_ids: Collection[str]) -> set[str]:
    fresh = (alerts.c.status == "confirmed") & (alerts.c.confirmed_at > now() - _LONGEST_HOLD)
    query = select(projects).where(projects.c.id.in_(select(alerts.c.project_id).where(fresh)))
    found = [Project(**row._mapping) for row in connection.execute(query)]
    return {alert_id for project in found for alert_id in _held(connection, project, fresh) if alert_id in alert_ids}


def _held(connection: Connection, project: Project, fresh: ColumnElement[bool]) -> list[str]:
    """Alerts that began with one range wait for each other, so that their commit gets one digest."""
    budgets = {gpu: load_budget(connection, project, gpu) for gpu in online_gpus(connection, project)}

    def goes_on(case: Case) -> bool:
        return case.gpu in budgets and not budgets[case.gpu].is_spent(case.kind)

    unopened = {case.id for case in awaiting_investigation(connection, project, fresh) if goes_on(case)}
    ranges = {(c.base_commit_id, c.commit_id) for c in find_cases(connection, project, IS_OPEN) if goes_on(c)}
    # A verdict reaches its alert only with the next analysis.
    is_judging = bool(pending_gpus(connection, runs.c.project_id == project.id))
    return [
        case.id
        for case in find_cases(connection, project, fresh)
        if case.id in unopened or (case.base_commit_id, case.commit_id) in ranges or (case.verdict and is_judging)
    ]
