"""Finds, orders and describes alerts."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, RowMapping, case, or_, select

from kernelgauge.detection.alerts import AlertCell, Dismissal, Kind, Status, Triage, leading
from kernelgauge.detection.detector import Cause
from kernelgauge.document.units import format_change
from kernelgauge_service.catalog.benchmarks import current_name
from kernelgauge_service.catalog.gpus import find_gpu
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.catalog.settings import ProjectSettings, is_tracked
from kernelgauge_service.errors import NotFoundError
from kernelgauge_service.paging import Page, Paging
from kernelgauge_service.runs.history import Branch, BranchCommit, load_branches
from kernelgauge_service.runs.refs import find_ref
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import alerts, cells, commits, gpus, series

AlertStatus = Literal[Status, "no longer measured"]

_MOST_CANDIDATES = 100
# Cells can be bulky, so they are read only where some might have recovered.
_MAY_BE_PARTLY_BACK = (alerts.c.status == "confirmed") & (alerts.c.cell_count > 1)


class Alert(BaseModel):
    """One change of one benchmark on one GPU model and branch, however many cells moved."""

    id: str
    kind: Kind
    status: AlertStatus
    dismissal: Dismissal | None = Field(
        default=None,
        description="Why it was dismissed. `refuted` is by an agent's A/B, and a `superseded` alert passes its triage"
        " on.",
    )
    triage: Triage | None = Field(description="What a person decided.")
    muted: bool
    open: bool = Field(description="A regression or failure that stands, and is neither muted, expected nor noise.")
    gpu: str
    branch: str
    benchmark: str
    commit: str = Field(description="The first measured commit with the change.")
    commit_message: str | None
    committed_at: datetime | None
    base_commit: str = Field(description="The last measured commit without it; `commit`, if no commit lies between.")
    candidates: list[str] = Field(description="The known commits after `base_commit` up to `commit`; the newest 100.")
    recovered_commit: str | None
    superseded_by: str | None = Field(description="The alert that this one was merged into.")
    change: float | None = Field(description="The worst cell's: 0.12 is 12% more. Null for a failure or from zero.")
    cause: Cause
    drift: bool = Field(description="It built up gradually after `base_commit`.")
    lanes: list[str] = Field(default=[], description="Those with the change, where the benchmark has several.")
    summary: str
    series_id: int | None = Field(description="The worst cell's series. Null for a failure.")
    cell_count: int
    created_at: datetime
    updated_at: datetime = Field(description="When its status, kind, commits or triage last changed.")
    confirmed_at: datetime | None


@dataclass(frozen=True)
class AlertFilter:
    """Conditions on alerts. An alert must match every field that is given, and one value of a list."""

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


class AlertHeader(NamedTuple):
    """The few fields of an alert that counting, sorting and the grid of commits need."""

    id: str
    commit_id: int
    gpu_id: int
    branch: str
    benchmark: str
    kind: Kind
    status: Status
    cause: Cause
    triage: Triage | None
    unmeasured: bool
    muted: bool

    @property
    def open(self) -> bool:
        stands = self.kind != "improvement" and self.status in ("suspected", "confirmed")
        return stands and not (self.muted or self.unmeasured) and self.triage in (None, "acknowledged")


_HEADERS = select(*alerts.c[AlertHeader._fields[:-1]])
_BASE, _RECOVERED = commits.alias("base"), commits.alias("recovered")
_DESCRIPTIONS = (
    select(
        *(column for column in alerts.c if column.name in Alert.model_fields),
        gpus.c.name.label("gpu"),
        commits.c.sha.label("commit"),
        commits.c.message.label("commit_message"),
        commits.c.committed_at,
        _BASE.c.sha.label("base_commit"),
        _RECOVERED.c.sha.label("recovered_commit"),
        case((_MAY_BE_PARTLY_BACK, alerts.c.cells)).label("cells"),
    )
    .join_from(alerts, gpus, gpus.c.id == alerts.c.gpu_id)
    .join(commits, commits.c.id == alerts.c.commit_id)
    .join(_BASE, _BASE.c.id == alerts.c.base_commit_id)
    .outerjoin(_RECOVERED, _RECOVERED.c.id == alerts.c.recovered_commit_id)
)


def list_alerts(connection: Connection, project: Project, wanted: AlertFilter, paging: Paging) -> Page[Alert]:
    """One page of the alerts that match the filter, newest commit first."""
    headers = find_alert_headers(connection, project, wanted)
    branches = load_branches(connection, project, {header.branch for header in headers})
    page, cursor = paging.cut(_newest_first(headers, branches), key=lambda header: header.id)
    return Page(items=describe_alerts(connection, page, branches), next=cursor)


def find_alert_headers(connection: Connection, project: Project, wanted: AlertFilter) -> list[AlertHeader]:
    """The headers of the alerts that match the filter, in no order. They are far cheaper to load than alerts."""
    headers = _headers(connection, project, *_conditions(connection, project, wanted))
    shown = {name for name in {header.branch for header in headers} if wanted.branch or is_tracked(project, name)}
    return [header for header in headers if header.branch in shown and wanted.open in (None, header.open)]


def get_alert_headers(connection: Connection, project: Project, ids: Collection[str]) -> list[AlertHeader]:
    """The headers of these alerts in the order of `ids`, each once. An unknown id is refused."""
    rows = rows_among(connection, _HEADERS.where(alerts.c.project_id == project.id), alerts.c.id, ids)
    found = {header.id: header for header in _as_headers(project, rows)}
    if missing := [alert_id for alert_id in ids if alert_id not in found]:
        raise NotFoundError(f"There is no alert {missing[0]!r} in {project.name}.")
    return [found[alert_id] for alert_id in dict.fromkeys(ids)]


def get_alerts(connection: Connection, project: Project, ids: Collection[str]) -> list[Alert]:
    headers = get_alert_headers(connection, project, ids)
    return describe_alerts(
        connection, headers, load_branches(connection, project, {header.branch for header in headers})
    )


def describe_alerts(connection: Connection, headers: Sequence[AlertHeader], branches: dict[str, Branch]) -> list[Alert]:
    found = rows_among(connection, _DESCRIPTIONS, alerts.c.id, [header.id for header in headers])
    rows = {row.id: row._mapping for row in found}
    return [_alert(rows[header.id], header, branches[header.branch]) for header in headers]


def _alert(row: RowMapping, header: AlertHeader, branch: Branch) -> Alert:
    candidates = [commit.sha for commit in branch.between(row["base_commit"], row["commit"])[-_MOST_CANDIDATES:]]
    shown = {**row, "lanes": row["lanes"] or [], "status": "no longer measured" if header.unmeasured else header.status}
    alert = Alert(**shown, muted=header.muted, open=header.open, candidates=candidates or [row["commit"]])
    alert.summary += _describe_partial_recovery([AlertCell(*fields) for fields in row["cells"] or ()])
    return alert


def _headers(connection: Connection, project: Project, *conditions: ColumnElement[bool]) -> list[AlertHeader]:
    return _as_headers(project, connection.execute(_HEADERS.where(alerts.c.project_id == project.id, *conditions)))


def _as_headers(project: Project, rows: Iterable[Any]) -> list[AlertHeader]:
    settings = ProjectSettings.of(project)
    return [AlertHeader._make((*row, settings.is_muted(row.benchmark))) for row in rows]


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


def _newest_first(headers: list[AlertHeader], branches: dict[str, Branch]) -> list[AlertHeader]:
    """Sort alerts by their commits: each branch in its own order, and the branches interleaved by time."""
    placed: dict[str, list[tuple[int, float, AlertHeader]]] = defaultdict(list)
    for header in headers:
        branch = branches[header.branch]
        position = branch.position_of_id.get(header.commit_id, -1)  # force-pushed commits come last
        time = branch.commits[position].committed_at if position >= 0 else None
        placed[header.branch].append((position, time.timestamp() if time else 0.0, header))
    lines = (
        sorted(placed[b], key=lambda p: (-p[0], p[2].benchmark, p[2].gpu_id, p[2].kind, p[2].id)) for b in branches
    )
    return [header for *_, header in heapq.merge(*lines, key=lambda entry: -entry[1])]


def _describe_partial_recovery(cells: list[AlertCell]) -> str:
    """The clause that ends a summary while only some of the cells have recovered, or else nothing."""
    moved = leading(cells)
    standing = [cell for cell in moved if not cell.recovered_commit_id]
    total, left = (len({cell.cell_id for cell in group}) for group in (moved, standing))
    if left in (0, total):
        return ""
    clause = f"; {total - left:,} of {total:,} changed cells came back"
    if (worst := standing[0].change) is None:
        return clause
    return f"{clause}, leaving {'up to ' if left > 1 else ''}{format_change(worst)[1:]}"


def load_cells(connection: Connection, alert_id: str) -> list[AlertCell]:
    """An alert's cells, worst first."""
    stored = connection.execute(select(alerts.c.cells).where(alerts.c.id == alert_id)).scalar_one()
    return [AlertCell(*fields) for fields in stored]


class Move(NamedTuple):
    """One series' part in an alert. Its cell may move against the alert's direction, or recover before the others."""

    alert: Alert
    cell: AlertCell
    position: int  # -1 if the alert's commit has left the branch
    back_at: BranchCommit | None


def moves_of_series(connection: Connection, project: Project, series_id: int, branch: Branch) -> list[Move]:
    """The alerts in which a series moved or its cell failed, newest first and without dismissed ones."""
    query = select(series.c.gpu_id, series.c.cell_id, cells.c.benchmark).join_from(series, cells)
    gpu_id, cell_id, benchmark = connection.execute(query.where(series.c.id == series_id)).one()
    own = {
        header: cell
        for header in find_alert_headers(connection, project, AlertFilter(benchmark=benchmark, branch=branch.name))
        if header.gpu_id == gpu_id
        for cell in load_cells(connection, header.id)
        if cell.cell_id == cell_id and cell.series_id in (None, series_id)
    }
    moves = [
        Move(alert, cell, branch.position_of_sha.get(alert.commit, -1), _back_at(branch, alert, cell))
        for alert, cell in zip(describe_alerts(connection, list(own), {branch.name: branch}), own.values(), strict=True)
    ]
    return sorted(moves, key=lambda move: -move.position)


def _back_at(branch: Branch, alert: Alert, cell: AlertCell) -> BranchCommit | None:
    position = branch.position_of_id.get(cell.recovered_commit_id or 0)
    if position is None and cell.worse:
        position = branch.position_of_sha.get(alert.recovered_commit or "")
    return None if position is None else branch.commits[position]
