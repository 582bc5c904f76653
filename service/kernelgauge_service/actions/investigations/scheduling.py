"""Decides which alerts are investigated, and when: by their state, the online agents and the daily GPU budget."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, exists, func, or_, select

from kernelgauge_service.actions.agents import online_gpus
from kernelgauge_service.actions.jobs.listing import UNFINISHED
from kernelgauge_service.catalog.gpus import GpuNames
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.catalog.settings import ProjectSettings, is_tracked
from kernelgauge_service.runs.analysis_queue import pending_gpus
from kernelgauge_service.storage.tables import (
    alerts,
    commits,
    gpus,
    investigation_steps,
    investigations,
    job_attempts,
    jobs,
    now,
    projects,
    runs,
)

InvestigationRow = Row[Any]  # an alert's columns, and its investigation's, which are null if it has none

_RECENT = timedelta(days=7)
_BASE = commits.alias("base")

IS_OPEN = investigations.c.alert_id.is_not(None) & investigations.c.ended_at.is_(None)

_STEP_SECONDS = 120.0
_SHARE_OF_IMPROVEMENTS = 0.5  # the rest is kept for regressions

_LONGEST_DELAY = timedelta(hours=3)  # six steps whose builds take half an hour


def find_investigation_rows(
    connection: Connection, project: Project, *conditions: ColumnElement[bool]
) -> list[InvestigationRow]:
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


def awaiting_investigation(
    connection: Connection, project: Project, *conditions: ColumnElement[bool]
) -> list[InvestigationRow]:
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
    found = find_investigation_rows(connection, project, in_doubt, is_recent, unexamined, *conditions)
    return [case for case in found if not reason_to_skip(project, case)]


def reason_to_skip(project: Project, case: InvestigationRow) -> str | None:
    """Why the alert is not worth GPU time."""
    if case.status not in ("suspected", "confirmed"):
        return f"the alert is {case.status}"
    if case.unmeasured:
        return "the benchmark is no longer measured"
    if case.alert_base_commit_id == case.alert_commit_id:
        return "no commit lies between the runs before and after"
    if case.triage in ("expected", "noise"):
        return f"the alert is triaged as {case.triage}"
    if ProjectSettings.of(project).is_muted(case.benchmark):
        return "the benchmark is muted"
    if not is_tracked(project, case.branch):
        return "the branch is not tracked"
    return "the alert is a drift, which no one commit caused" if case.drift else None


def siblings(connection: Connection, project: Project, case: InvestigationRow) -> list[InvestigationRow]:
    """The investigations that began with the same range, on any GPU model, this one among them."""
    same_range = (investigations.c.base_commit_id == case.base_commit_id, investigations.c.commit_id == case.commit_id)
    return find_investigation_rows(connection, project, *same_range)


def load_steps(connection: Connection, alert_id: str) -> list[Row[Any]]:
    """Oldest first, with their jobs' columns."""
    of_job = jobs.c["kind", "status", "base", "commit", "message", "finished_at"]
    query = select(investigation_steps, *of_job).join_from(investigation_steps, jobs)
    own = query.where(investigation_steps.c.alert_id == alert_id)
    return list(connection.execute(own.order_by(investigation_steps.c.number)))


@dataclass(frozen=True)
class Budget:
    """Seconds, over the last 24 hours on one GPU model."""

    total: float
    spent: float
    promised: float  # to jobs that have not ended

    @property
    def step(self) -> float:
        """The most that one job may take."""
        return min(_STEP_SECONDS, self.total / 10)

    def is_spent(self, kind: str) -> bool:
        return not self._covers(self.spent, kind)

    def has_room(self, kind: str) -> bool:
        return self._covers(self.spent + self.promised, kind)

    def _covers(self, taken: float, kind: str) -> bool:
        return 0 < taken + self.step <= self.total * (_SHARE_OF_IMPROVEMENTS if kind == "improvement" else 1)


def load_budget(connection: Connection, project: Project, gpu: str) -> Budget:
    names = {gpu, *(alias for alias, name in GpuNames(connection, project).spellings.items() if name == gpu)}
    ours = (jobs.c.project_id == project.id, jobs.c.gpu.in_(names), jobs.c.alert_id.is_not(None))
    recent = job_attempts.c.seen_at > now() - timedelta(days=1)
    spent = select(func.sum(job_attempts.c.gpu_seconds)).join_from(job_attempts, jobs).where(*ours, recent)
    promised = select(func.sum(jobs.c.seconds)).where(*ours, jobs.c.status.in_(UNFINISHED))
    total = 60 * ProjectSettings.of(project).daily_gpu_minutes
    return Budget(total, connection.scalar(spent) or 0, connection.scalar(promised) or 0)


def reason_to_wait(connection: Connection, project: Project, case: InvestigationRow) -> str | None:
    if case.gpu not in online_gpus(connection, project):
        return "an agent with this GPU model"
    if not load_budget(connection, project, case.gpu).has_room(case.kind):
        return "GPU time within the daily budget"
    rivals = (other for other in siblings(connection, project, case) if other.gpu_id == case.gpu_id)
    leader = next((other for other in rivals if other.ended_at is None), case)
    if leader.id != case.id and not load_steps(connection, case.id) and _spans_several_commits(connection, case):
        return f"the bisection of {leader.benchmark}, whose commit is the first to try"
    return None


def _spans_several_commits(connection: Connection, case: InvestigationRow) -> bool:
    parent = connection.scalar(select(commits.c.first_parent).where(commits.c.id == case.commit_id))
    return bool(parent != connection.scalar(select(commits.c.sha).where(commits.c.id == case.base_commit_id)))


def alerts_being_bisected(connection: Connection, alert_ids: Collection[str]) -> set[str]:
    fresh = (alerts.c.status == "confirmed") & (alerts.c.confirmed_at > now() - _LONGEST_DELAY)
    query = select(projects).where(projects.c.id.in_(select(alerts.c.project_id).where(fresh)))
    found = [Project(**row._mapping) for row in connection.execute(query)]
    return {
        alert_id
        for project in found
        for alert_id in _being_bisected(connection, project, fresh)
        if alert_id in alert_ids
    }


def _being_bisected(connection: Connection, project: Project, fresh: ColumnElement[bool]) -> list[str]:
    """Alerts that began with one range wait for each other, so that their commit gets one digest."""
    budgets = {gpu: load_budget(connection, project, gpu) for gpu in online_gpus(connection, project)}

    def goes_on(case: InvestigationRow) -> bool:
        return case.gpu in budgets and not budgets[case.gpu].is_spent(case.kind)

    unopened = {case.id for case in awaiting_investigation(connection, project, fresh) if goes_on(case)}
    ranges = {
        (c.base_commit_id, c.commit_id) for c in find_investigation_rows(connection, project, IS_OPEN) if goes_on(c)
    }
    # A verdict reaches its alert only with the next analysis.
    is_judging = bool(pending_gpus(connection, runs.c.project_id == project.id))
    return [
        case.id
        for case in find_investigation_rows(connection, project, fresh)
        if case.id in unopened or (case.base_commit_id, case.commit_id) in ranges or (case.verdict and is_judging)
    ]
