"""Finds alerts together with their investigations, and those that need one."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, exists, or_, select

from kernelgauge_service.investigations.tables import investigation_steps, investigations
from kernelgauge_service.jobs.tables import jobs
from kernelgauge_service.projects import Project
from kernelgauge_service.settings.model import Rules, is_tracked
from kernelgauge_service.storage.columns import now
from kernelgauge_service.storage.tables import commits, gpus, runs
from kernelgauge_service.verdicts.alerts.tables import alerts

Case = Row[Any]  # an alert's columns, and its investigation's, which are null if it has none

_RECENT = timedelta(days=7)
_BASE = commits.alias("base")

IS_OPEN = investigations.c.alert_id.is_not(None) & investigations.c.ended_at.is_(None)


def find_cases(connection: Connection, project: Project, *conditions: ColumnElement[bool]) -> list[Case]:
    """Improvements last, and before that the oldest investigation and then the newest alert first."""
    query = (
        select(
            *alerts.c[
                "id", "gpu_id", "branch", "benchmark", "kind", "status", "triage", "drift", "confirmed_at", "unmeasured"
            ],
            alerts.c.base_commit_id.label("alert_base_commit_id"),
            alerts.c.commit_id.label("alert_commit_id"),
            gpus.c.name.label("gpu"),
            *investigations.c,
        )
        .join_from(alerts, gpus, gpus.c.id == alerts.c.gpu_id)
        .join(commits, commits.c.id == alerts.c.commit_id)
        .join(_BASE, _BASE.c.id == alerts.c.base_commit_id)
        .outerjoin(investigations, investigations.c.alert_id == alerts.c.id)
        .where(alerts.c.project_id == project.id, *conditions)
    )
    order = (alerts.c.kind == "improvement", investigations.c.started_at, alerts.c.created_at.desc(), alerts.c.id)
    return list(connection.execute(query.order_by(*order)))


def awaiting_investigation(connection: Connection, project: Project, *conditions: ColumnElement[bool]) -> list[Case]:
    """Recent alerts that are in doubt or span several commits, and have not been looked at where they now stand."""
    spans = commits.c.first_parent.is_distinct_from(_BASE.c.sha)
    in_doubt = (alerts.c.status == "suspected") | ((alerts.c.status == "confirmed") & spans)
    is_recent = exists().where(
        runs.c.commit_id == alerts.c.commit_id,
        runs.c.gpu_id == alerts.c.gpu_id,
        ~runs.c.imported,
        runs.c.received_at > now() - _RECENT,
    )
    moved = alerts.c.commit_id.not_in([investigations.c.commit_id, investigations.c.bad_commit_id])
    unexamined = or_(investigations.c.alert_id.is_(None), investigations.c.ended_at.is_not(None) & moved)
    found = find_cases(connection, project, in_doubt, is_recent, unexamined, *conditions)
    return [case for case in found if not reason_to_leave(project, case)]


def reason_to_leave(project: Project, case: Case) -> str | None:
    """Why the alert is not worth GPU time."""
    if case.status not in ("suspected", "confirmed"):
        return f"the alert is {case.status}"
    if case.unmeasured:
        return "the benchmark is no longer measured"
    if case.alert_base_commit_id == case.alert_commit_id:
        return "no commit lies between the runs before and after"
    if case.triage in ("expected", "noise"):
        return f"the alert is triaged as {case.triage}"
    if Rules.of(project).is_muted(case.benchmark):
        return "the benchmark is muted"
    if not is_tracked(project, case.branch):
        return "the branch is not tracked"
    return "the alert is a drift, which no one commit caused" if case.drift else None


def siblings(connection: Connection, project: Project, case: Case) -> list[Case]:
    """The investigations that began with the same range, on any GPU model, this one among them."""
    same_range = (investigations.c.base_commit_id == case.base_commit_id, investigations.c.commit_id == case.commit_id)
    return find_cases(connection, project, *same_range)


def load_steps(connection: Connection, alert_id: str) -> list[Row[Any]]:
    """Oldest first, with their jobs' columns."""
    of_job = jobs.c["kind", "status", "base", "commit", "message", "finished_at"]
    query = select(investigation_steps, *of_job).join_from(investigation_steps, jobs)
    own = query.where(investigation_steps.c.alert_id == alert_id)
    return list(connection.execute(own.order_by(investigation_steps.c.number)))
