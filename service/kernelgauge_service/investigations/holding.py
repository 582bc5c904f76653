"""Which alerts are about to learn their commit. A notification is worth far more if it names that."""

from __future__ import annotations

from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import Connection, select

from kernelgauge_service.agents.registry import online_gpus
from kernelgauge_service.alerts.tables import alerts
from kernelgauge_service.analysis.queue import pending_gpus
from kernelgauge_service.investigations.budget import load_budget
from kernelgauge_service.investigations.cases import IS_OPEN, awaiting_investigation, find_cases
from kernelgauge_service.projects import Project
from kernelgauge_service.storage.columns import now
from kernelgauge_service.storage.tables import projects, runs

_LONGEST_HOLD = timedelta(hours=3)  # six steps whose builds take half an hour


def held_alerts(connection: Connection, alert_ids: Collection[str]) -> set[str]:
    """Alerts that began with one range wait for each other, so that their commit gets one digest."""
    fresh = (alerts.c.status == "confirmed") & (alerts.c.confirmed_at > now() - _LONGEST_HOLD)
    held = set()
    for row in connection.execute(
        select(projects).where(projects.c.id.in_(select(alerts.c.project_id).where(fresh)))
    ).all():
        project = Project(**row._mapping)
        online, judging = online_gpus(connection, project), pending_gpus(connection, runs.c.project_id == project.id)
        unopened = {case.id for case in awaiting_investigation(connection, project, fresh)}
        ranges = {(c.gpu_id, c.base_commit_id, c.commit_id) for c in find_cases(connection, project, IS_OPEN)}
        for case in (case for case in find_cases(connection, project, fresh) if case.id in alert_ids):
            unfinished = case.id in unopened or (case.gpu_id, case.base_commit_id, case.commit_id) in ranges
            goes_on = unfinished and case.gpu in online
            has_yet_to_follow = case.verdict and case.gpu_id in judging
            if has_yet_to_follow or (goes_on and not load_budget(connection, project, case.gpu).is_spent(case.kind)):
                held.add(case.id)
    return held
