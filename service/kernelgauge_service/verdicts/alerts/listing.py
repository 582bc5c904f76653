"""Finds alerts and puts them in order."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, RowMapping, case, or_, select

from kernelgauge.detection.alerts import AlertCell, Kind, Status, Triage
from kernelgauge_service.benchmarks.names import current_name
from kernelgauge_service.catalog.gpus import find_gpu
from kernelgauge_service.errors import NotFoundError
from kernelgauge_service.history.branches import Branch, load_branches
from kernelgauge_service.history.refs import find_ref
from kernelgauge_service.paging import Page, Paging
from kernelgauge_service.projects import Project
from kernelgauge_service.settings.model import Rules, is_tracked
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import commits, gpus
from kernelgauge_service.verdicts.alerts.cells import describe_returns
from kernelgauge_service.verdicts.alerts.models import Alert, AlertStatus
from kernelgauge_service.verdicts.alerts.tables import alerts

_MOST_CANDIDATES = 100
# Cells can be bulky, so they are read only where some might have come back.
_MAY_BE_PARTLY_BACK = (alerts.c.status == "confirmed") & (alerts.c.cell_count > 1)


@dataclass(frozen=True)
class AlertFilter:
    """An alert must match every field that is given, and one value of a list."""

    kind: Sequence[Kind] = ()
    status: Sequence[AlertStatus] = ()  # by default all but dismissed
    triage: Sequence[Triage | Literal["none"]] = ()
    open: bool | None = None
    gpu: str | None = None
    commit: str | None = None
    benchmark: str | None = None
    branch: str | None = None  # by default the tracked ones
    since: datetime | None = None  # of `updated_at`
    recovered_at: Sequence[str] = ()  # whole shas of fixes; undoing an improvement is none


class AlertMark(NamedTuple):
    """As much of an alert as a grid or a plot needs."""

    id: str
    commit_id: int
    gpu_id: int
    branch: str
    benchmark: str
    kind: Kind
    status: Status
    triage: Triage | None
    unmeasured: bool
    muted: bool

    @property
    def open(self) -> bool:
        stands = self.kind != "improvement" and self.status in ("suspected", "confirmed")
        return stands and not (self.muted or self.unmeasured) and self.triage in (None, "acknowledged")


_MARKS = select(*alerts.c[AlertMark._fields[:-1]])


def list_alerts(connection: Connection, project: Project, wanted: AlertFilter, paging: Paging) -> Page[Alert]:
    """Newest commit first."""
    marks = find_marks(connection, project, wanted)
    branches = load_branches(connection, project, {mark.branch for mark in marks})
    page, cursor = paging.cut(_newest_first(marks, branches), key=lambda mark: mark.id)
    return Page(items=describe_alerts(connection, page, branches), next=cursor)


def find_marks(connection: Connection, project: Project, wanted: AlertFilter) -> list[AlertMark]:
    """In no order. Cheap enough to count with, or to fill a grid of commits."""
    marks = _marks(connection, project, *_conditions(connection, project, wanted))
    shown = {name for name in {mark.branch for mark in marks} if wanted.branch or is_tracked(project, name)}
    return [mark for mark in marks if mark.branch in shown and wanted.open in (None, mark.open)]


def get_marks(connection: Connection, project: Project, ids: Collection[str]) -> list[AlertMark]:
    """In the order of `ids`, each once."""
    rows = rows_among(connection, _MARKS.where(alerts.c.project_id == project.id), alerts.c.id, ids)
    found = {mark.id: mark for mark in _as_marks(project, rows)}
    if missing := [alert_id for alert_id in ids if alert_id not in found]:
        raise NotFoundError(f"There is no alert {missing[0]!r} in {project.name}.")
    return [found[alert_id] for alert_id in dict.fromkeys(ids)]


def get_alerts(connection: Connection, project: Project, ids: Collection[str]) -> list[Alert]:
    marks = get_marks(connection, project, ids)
    return describe_alerts(connection, marks, load_branches(connection, project, {mark.branch for mark in marks}))


def describe_alerts(connection: Connection, marks: Sequence[AlertMark], branches: dict[str, Branch]) -> list[Alert]:
    base, recovered = commits.alias("base"), commits.alias("recovered")
    query = (
        select(
            *(column for column in alerts.c if column.name in Alert.model_fields),
            gpus.c.name.label("gpu"),
            commits.c.sha.label("commit"),
            commits.c.message.label("commit_message"),
            commits.c.committed_at,
            base.c.sha.label("base_commit"),
            recovered.c.sha.label("recovered_commit"),
            case((_MAY_BE_PARTLY_BACK, alerts.c.cells)).label("cells"),
        )
        .join_from(alerts, gpus, gpus.c.id == alerts.c.gpu_id)
        .join(commits, commits.c.id == alerts.c.commit_id)
        .join(base, base.c.id == alerts.c.base_commit_id)
        .outerjoin(recovered, recovered.c.id == alerts.c.recovered_commit_id)
    )
    rows = {row.id: row._mapping for row in rows_among(connection, query, alerts.c.id, [mark.id for mark in marks])}
    return [_alert(rows[mark.id], mark, branches[mark.branch]) for mark in marks]


def _alert(row: RowMapping, mark: AlertMark, branch: Branch) -> Alert:
    candidates = [commit.sha for commit in branch.between(row["base_commit"], row["commit"])[-_MOST_CANDIDATES:]]
    shown = {**row, "lanes": row["lanes"] or [], "status": "no longer measured" if mark.unmeasured else mark.status}
    alert = Alert(**shown, muted=mark.muted, open=mark.open, candidates=candidates or [row["commit"]])
    alert.summary += describe_returns([AlertCell(*fields) for fields in row["cells"] or ()])
    return alert


def _marks(connection: Connection, project: Project, *conditions: ColumnElement[bool]) -> list[AlertMark]:
    return _as_marks(project, connection.execute(_MARKS.where(alerts.c.project_id == project.id, *conditions)))


def _as_marks(project: Project, rows: Iterable[Any]) -> list[AlertMark]:
    rules = Rules.of(project)
    return [AlertMark._make((*row, rules.is_muted(row.benchmark))) for row in rows]


def _conditions(connection: Connection, project: Project, wanted: AlertFilter) -> Iterator[ColumnElement[bool]]:
    status = case((alerts.c.unmeasured, "no longer measured"), else_=alerts.c.status)
    yield status.in_(set(wanted.status)) if wanted.status else alerts.c.status != "dismissed"
    if wanted.kind:
        yield alerts.c.kind.in_(set(wanted.kind))
    if wanted.triage:
        yield or_(*(alerts.c.triage == (None if triage == "none" else triage) for triage in set(wanted.triage)))
    if wanted.gpu:
        yield alerts.c.gpu_id == find_gpu(connection, project, wanted.gpu).id
    if wanted.commit:
        found = find_ref(connection, project, wanted.commit)
        yield alerts.c.commit_id == (found and found.id)
    if wanted.recovered_at:
        fixes = select(commits.c.id).where(commits.c.project_id == project.id, commits.c.sha.in_(wanted.recovered_at))
        yield alerts.c.recovered_commit_id.in_(fixes) & (alerts.c.kind != "improvement")
    if wanted.benchmark:
        yield alerts.c.benchmark == current_name(connection, project, wanted.benchmark)
    if wanted.branch:
        yield alerts.c.branch == project.branch_name(wanted.branch)
    if wanted.since:
        yield alerts.c.updated_at >= wanted.since


def _newest_first(marks: list[AlertMark], branches: dict[str, Branch]) -> list[AlertMark]:
    """Each branch in its own order, and the branches interleaved by time."""
    placed: dict[str, list[tuple[int, float, AlertMark]]] = defaultdict(list)
    for mark in marks:
        branch = branches[mark.branch]
        position = branch.position_of_id.get(mark.commit_id, -1)  # force-pushed commits come last
        time = branch.commits[position].committed_at if position >= 0 else None
        placed[mark.branch].append((position, time.timestamp() if time else 0.0, mark))
    lines = (
        sorted(placed[b], key=lambda p: (-p[0], p[2].benchmark, p[2].gpu_id, p[2].kind, p[2].id)) for b in branches
    )
    return [mark for *_, mark in heapq.merge(*lines, key=lambda entry: -entry[1])]
