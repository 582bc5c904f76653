"""Gathers alert events into one digest for each commit."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple
from urllib.parse import quote

from sqlalchemy import Connection, delete, or_, select, update

from kernelgauge.diagnosis.diagnosis import Diagnosis
from kernelgauge_service.actions.investigations.scheduling import alerts_being_bisected
from kernelgauge_service.catalog.projects import Project, get_project, project_lock
from kernelgauge_service.catalog.settings import is_tracked
from kernelgauge_service.storage.bulk import chunks
from kernelgauge_service.storage.database import hold_lock
from kernelgauge_service.storage.tables import alert_events, alerts, commits, now, projects
from kernelgauge_service.verdicts.alerts.kernels import diagnose_alert, worst_slowdown
from kernelgauge_service.verdicts.alerts.listing import Alert, get_alerts, load_cells

UNHANDLED = alert_events.c.handled_at.is_(None)
_KINDS = ("failure", "regression", "improvement")


class DigestEntry(NamedTuple):
    """An alert, and what happened to it."""

    event: str  # confirmed or recovered
    alert: Alert
    diagnosis: Diagnosis | None = None


class Digest(NamedTuple):
    """The alerts that a commit caused, and those that it ended, worst first."""

    project: Project
    commit: str
    commit_message: str | None
    entries: list[DigestEntry]


@dataclass
class _PendingDigest:
    """The unhandled events of one commit."""

    event_ids: list[int] = field(default_factory=list)
    times: list[datetime] = field(default_factory=list)
    entries: dict[tuple[str, str], DigestEntry] = field(default_factory=dict)
    withdrawn: dict[int, str] = field(default_factory=dict)  # by event, the alerts that are no longer confirmed


def take_digests(connection: Connection, quiet_since: datetime) -> list[Digest]:
    """Make a digest for each commit that has had no event after `quiet_since`, and mark its events as handled.

    An alert is reported as it stands now, which may be on another commit than when its event was written. One that is
    being bisected delays its digest, so that it can name the commit.
    """
    query = select(projects.c.name).join_from(alert_events, alerts).join(projects).where(UNHANDLED).distinct()
    digests = []
    for name in sorted(connection.scalars(query)):
        hold_lock(connection, project_lock(name))  # or a bisection could end between reading an alert and its hold
        project = get_project(connection, name)
        for sha, pending in _pending_digests(connection, project).items():
            bisected = alerts_being_bisected(connection, {alert_id for _, alert_id in pending.entries})
            if bisected or max(pending.times) > quiet_since:
                continue
            _withdraw(connection, pending.withdrawn)
            for chunk in chunks(pending.event_ids):
                connection.execute(update(alert_events).where(alert_events.c.id.in_(chunk)).values(handled_at=now()))
            if entries := [_diagnosed(connection, one) for one in sorted(pending.entries.values(), key=_worst_first)]:
                of_commit = (commits.c.project_id == project.id, commits.c.sha == sha)
                digests.append(
                    Digest(project, sha, connection.scalar(select(commits.c.message).where(*of_commit)), entries)
                )
    return digests


def _pending_digests(connection: Connection, project: Project) -> dict[str, _PendingDigest]:
    query = select(alert_events).join(alerts).where(UNHANDLED, alerts.c.project_id == project.id)
    events = connection.execute(query.order_by(alert_events.c.id)).all()
    standing = {alert.id: alert for alert in get_alerts(connection, project, {event.alert_id for event in events})}
    by_commit: dict[str, _PendingDigest] = defaultdict(_PendingDigest)
    for event in events:
        alert = standing[event.alert_id]
        while alert.superseded_by:
            (alert,) = get_alerts(connection, project, [alert.superseded_by])
        pending = by_commit[(event.event == "recovered" and alert.recovered_commit) or alert.commit]
        pending.event_ids.append(event.id)
        pending.times.append(event.created_at)
        if _was_notified(connection, event.event, alert):
            continue
        if event.event == "confirmed" and alert.status in ("suspected", "dismissed"):
            pending.withdrawn[event.id] = alert.id
        elif _should_notify(project, event.event, alert):
            pending.entries[event.event, alert.id] = DigestEntry(event.event, alert)
    return by_commit


def _diagnosed(connection: Connection, entry: DigestEntry) -> DigestEntry:
    if entry.event == "recovered":
        return entry
    slowdown = worst_slowdown(connection, load_cells(connection, entry.alert.id))
    return entry._replace(diagnosis=diagnose_alert(connection, entry.alert, slowdown))


def _withdraw(connection: Connection, withdrawn: dict[int, str]) -> None:
    """Delete confirmations that were never sent, so that the alert's next confirmation is."""
    for event_id, alert_id in withdrawn.items():
        connection.execute(delete(alert_events).where(alert_events.c.id == event_id))
        connection.execute(update(alerts).where(alerts.c.id == alert_id).values(confirmed_at=None, announced=False))


def _should_notify(project: Project, event: str, alert: Alert) -> bool:
    still_so = event == "confirmed" or alert.status == "recovered"
    return still_so and not alert.muted and alert.triage in (None, "acknowledged") and is_tracked(project, alert.branch)


def _was_notified(connection: Connection, event: str, alert: Alert) -> bool:
    """Whether the event was handled before, for this alert or for one that has been merged into it."""
    family = or_(alerts.c.id == alert.id, alerts.c.superseded_by == alert.id)
    query = select(alert_events.c.id).join(alerts).where(family, alert_events.c.event == event, ~UNHANDLED)
    return connection.execute(query).first() is not None


def _worst_first(entry: DigestEntry) -> tuple[bool, int, float, str, str]:
    alert = entry.alert
    return entry.event == "recovered", _KINDS.index(alert.kind), -abs(alert.change or 0), alert.benchmark, alert.gpu


def page_url(public_url: str | None, project: Project, pages: str, name: str) -> str | None:
    """The address of a dashboard page, or None if the server has no public URL."""
    return public_url and f"{public_url}/projects/{quote(project.name, safe='')}/{pages}/{quote(name, safe='')}"
