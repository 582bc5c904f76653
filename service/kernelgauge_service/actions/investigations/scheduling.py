"""Decides which alerts are investigated, and when: by their state, the online agents and the daily GPU budget.

The budget covers the time for which investigations hold a card in any 24 hours, and improvements may use half of it.
Builds and triggered runs do not count.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, exists, func, or_, select

from kernelgauge_service.actions.agents import online_gpus
from kernelgauge_service.actions.jobs.listing import UNFINISHED
from kernelgauge_service.catalog.gpus import GpuNames
from kernelgauge_service.catalog.projects import Project, find_projects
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
_ROWS = (
    select(
        *alerts.c[
            "id", "gpu_id", "branch", "benchmark", "kind", "status", "triage", "drift", "confirmed_at", "unmeasured"
        ],
        alerts.c.cause,
        alerts.c.base_commit_id.label("alert_base_commit_id"),
        alerts.c.commit_id.label("alert_commit_id"),
        gpus.c.name.label("gpu"),
        *investigations.c,
    )
    .join_from(alerts, gpus, gpus.c.id == alerts.c.gpu_id)
    .join(commits, commits.c.id == alerts.c.commit_id)
    .join(_BASE, _BASE.c.id == alerts.c.base_commit_id)
    .outerjoin(investigations, investigations.c.alert_id == alerts.c.id)
    .order_by(alerts.c.kind == "improvement", investigations.c.started_at, alerts.c.created_at.desc(), alerts.c.id)
)

IS_OPEN = investigations.c.alert_id.is_not(None) & investigations.c.ended_at.is_(None)

_STEP_SECONDS = 120.0
_SHARE_OF_IMPROVEMENTS = 0.5  # the rest is kept for regressions

_LONGEST_DELAY = timedelta(hours=3)  # six steps whose builds take half an hour


def find_investigation_rows(
    connection: Connection, project: Project, *conditions: ColumnElement[bool]
) -> list[InvestigationRow]:
    """Alerts with their investigations: improvements last, and else by oldest investigation and newest alert."""
    return list(connection.execute(_ROWS.where(alerts.c.project_id == project.id, *conditions)))


def awaiting_investigation(
    connection: Connection, project: Project, *conditions: ColumnElement[bool]
) -> list[InvestigationRow]:
    """Recent alerts that are suspected or span several commits, and were not investigated at their commit."""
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
    return [row for row in found if not reason_to_skip(project, row)]


def reason_to_skip(project: Project, row: InvestigationRow) -> str | None:
    """A clause that says why the alert is not worth GPU time, or None if it is."""
    if row.status not in ("suspected", "confirmed"):
        return f"the alert is {row.status}"
    if row.unmeasured:
        return "the benchmark is no longer measured"
    if row.cause == "method":
        return "the runner's method changed, so no commit is to blame"
    if row.alert_base_commit_id == row.alert_commit_id:
        return "no commit lies between the runs before and after"
    if row.triage in ("expected", "noise"):
        return f"the alert is triaged as {row.triage}"
    if ProjectSettings.of(project).is_muted(row.benchmark):
        return "the benchmark is muted"
    if not is_tracked(project, row.branch):
        return "the branch is not tracked"
    return "the alert is a drift, which no one commit caused" if row.drift else None


def siblings(connection: Connection, project: Project, row: InvestigationRow) -> list[InvestigationRow]:
    """The investigations that began with the same range, on any GPU model, this one among them."""
    same_range = (investigations.c.base_commit_id == row.base_commit_id, investigations.c.commit_id == row.commit_id)
    return find_investigation_rows(connection, project, *same_range)


def load_steps(connection: Connection, alert_id: str) -> list[Row[Any]]:
    """An investigation's steps with their jobs' columns, oldest first."""
    of_job = jobs.c["kind", "status", "base", "commit", "message", "finished_at"]
    query = select(investigation_steps, *of_job).join_from(investigation_steps, jobs)
    own = query.where(investigation_steps.c.alert_id == alert_id)
    return list(connection.execute(own.order_by(investigation_steps.c.number)))


def is_reproduced(steps: Iterable[Row[Any]]) -> bool:
    """Whether one of the steps has shown the change, so that those after it bisect."""
    return any(step.finding == "changed" for step in steps)


@dataclass(frozen=True)
class Budget:
    """The GPU seconds for investigations on one model over the last 24 hours. Triggered jobs do not count."""

    total: float
    spent: float
    promised: float  # to jobs that have not ended

    @property
    def step(self) -> float:
        """The seconds that one job may take at most."""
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


def reason_to_wait(connection: Connection, project: Project, row: InvestigationRow) -> str | None:
    """A phrase that names what an investigation's next job waits for, or None if it can be queued."""
    if row.gpu not in online_gpus(connection, project):
        return "an agent with this GPU model"
    if not load_budget(connection, project, row.gpu).has_room(row.kind):
        return "GPU time within the daily budget"
    same_gpu = (other for other in siblings(connection, project, row) if other.gpu_id == row.gpu_id)
    leader = next((other for other in same_gpu if other.ended_at is None), row)
    if leader.id != row.id and not load_steps(connection, row.id) and _spans_several_commits(connection, row):
        return f"the bisection of {leader.benchmark}, whose commit is the first to try"
    return None


def _spans_several_commits(connection: Connection, row: InvestigationRow) -> bool:
    parent = connection.scalar(select(commits.c.first_parent).where(commits.c.id == row.commit_id))
    return bool(parent != connection.scalar(select(commits.c.sha).where(commits.c.id == row.base_commit_id)))


def alerts_being_bisected(connection: Connection, alert_ids: Collection[str]) -> set[str]:
    """Those of the alerts whose bisection is under way. Their notification waits, so that it names the commit."""
    fresh = (alerts.c.status == "confirmed") & (alerts.c.confirmed_at > now() - _LONGEST_DELAY)
    found = find_projects(connection, projects.c.id.in_(select(alerts.c.project_id).where(fresh)))
    return {
        alert_id
        for project in found
        for alert_id in _being_bisected(connection, project, fresh)
        if alert_id in alert_ids
    }


def _being_bisected(connection: Connection, project: Project, fresh: ColumnElement[bool]) -> list[str]:
    """One project's alerts that wait. Those of one range wait for each other, so that a commit gets one digest."""
    budgets = {gpu: load_budget(connection, project, gpu) for gpu in online_gpus(connection, project)}

    def can_continue(row: InvestigationRow) -> bool:
        return row.gpu in budgets and not budgets[row.gpu].is_spent(row.kind)

    unopened = {row.id for row in awaiting_investigation(connection, project, fresh) if can_continue(row)}
    ranges = {
        (c.base_commit_id, c.commit_id)
        for c in find_investigation_rows(connection, project, IS_OPEN)
        if can_continue(c)
    }
    # A verdict reaches its alert only with the next analysis.
    is_judging = bool(pending_gpus(connection, runs.c.project_id == project.id))
    return [
        row.id
        for row in find_investigation_rows(connection, project, fresh)
        if row.id in unopened or (row.base_commit_id, row.commit_id) in ranges or (row.verdict and is_judging)
    ]
