"""Routes that read, triage and investigate alerts."""

from __future__ import annotations

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from kernelgauge.detection.alerts import Kind, Triage
from kernelgauge.document import limits
from kernelgauge.document.schema import Label, Moment, Name, Text, invalid
from kernelgauge.text import ALERT_COLUMNS, counted
from kernelgauge_service.actions.investigations.explanations import load_page
from kernelgauge_service.actions.investigations.investigator import open_investigation
from kernelgauge_service.actions.investigations.progress import AlertDetail, get_alert
from kernelgauge_service.actions.investigations.scheduling import find_investigation_rows, reason_to_skip
from kernelgauge_service.app.auth import CallerDep, needs
from kernelgauge_service.app.dependencies import PROJECT_PATH, DatabaseDep, DispatcherDep, ProjectDep
from kernelgauge_service.app.parameters import (
    OTHER_FORMATS,
    BenchmarkFilter,
    CommitFilter,
    FormatChoice,
    GpuFilter,
    PagingDep,
    download_table,
)
from kernelgauge_service.catalog.access import Permission
from kernelgauge_service.catalog.audit import log_change
from kernelgauge_service.catalog.projects import project_transaction
from kernelgauge_service.errors import NotFoundError, RefusalError
from kernelgauge_service.paging import EVERYTHING, Page
from kernelgauge_service.runs.refs import resolve_ref
from kernelgauge_service.storage.tables import alerts, now
from kernelgauge_service.verdicts.alerts.listing import (
    Alert,
    AlertFilter,
    AlertStatus,
    find_alert_headers,
    get_alert_headers,
    get_alerts,
    list_alerts,
)
from kernelgauge_service.verdicts.alerts.triage import TriageDecision, record_decision

router = APIRouter(prefix=PROJECT_PATH, tags=["alerts"])

# Whoever can push a commit can write an explanation's page. So it gets no script, no origin and no other request.
_UNTRUSTED_PAGE = {
    "Content-Security-Policy": (
        "sandbox; default-src 'none'; style-src 'unsafe-inline'; form-action 'none'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cache-Control": "private, no-cache",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@router.get("/alerts", response_model=Page[Alert], responses=OTHER_FORMATS, dependencies=[needs(Permission.READ)])
def get_alert_list(
    project: ProjectDep,
    database: DatabaseDep,
    paging: PagingDep,
    kind: Annotated[list[Kind] | None, Query()] = None,
    status: Annotated[list[AlertStatus] | None, Query(description="By default, all but `dismissed`.")] = None,
    triage: Annotated[list[Triage | Literal["none"]] | None, Query()] = None,
    is_open: Annotated[bool | None, Query(alias="open")] = None,
    gpu: GpuFilter = None,
    commit: CommitFilter = None,
    benchmark: BenchmarkFilter = None,
    branch: Annotated[str | None, Query(description="By default, every tracked branch.")] = None,
    since: Annotated[Moment | None, Query(description="Alerts whose `updated_at` is this time or later.")] = None,
    format: FormatChoice = "json",
) -> Page[Alert] | Response:
    """Alerts, newest commit first. `kind`, `status` and `triage` may be repeated."""
    wanted = AlertFilter(kind or (), status or (), triage or (), is_open, gpu, commit, benchmark, branch, since)
    with database.read() as connection:
        page = list_alerts(connection, project, wanted, paging if format == "json" else EVERYTHING)
    return page if format == "json" else download_table(page.items, ALERT_COLUMNS, format, "alerts")


def _check_link(link: str) -> str:
    if not link.startswith(("https://", "http://")):
        raise ValueError("must start with https:// or http://")
    return link


class TriageRequest(BaseModel):
    """Names either `ids` or a `commit`."""

    model_config = ConfigDict(extra="forbid")

    ids: list[Name] | None = Field(default=None, min_length=1, max_length=limits.ENTRIES)
    commit: Name | None = Field(default=None, description="Every alert that stands on this commit, on every GPU.")
    triage: Triage | None = Field(description="Null takes a decision back.")
    note: Text | None = None
    link: Annotated[Label, AfterValidator(_check_link)] | None = None

    @model_validator(mode="after")
    def _check_target(self) -> TriageRequest:
        if (self.ids is None) == (self.commit is None):
            raise invalid("ids", "give either ids or commit")
        return self


@router.post("/alerts/triage", dependencies=[needs(Permission.TRIAGE)])
def triage_alerts(body: TriageRequest, project: ProjectDep, caller: CallerDep, database: DatabaseDep) -> Page[Alert]:
    """Acknowledge alerts, accept them as expected, or mark them as noise: all of them, or none if one is unknown."""
    decision = TriageDecision(
        triage=body.triage, note=body.note, link=body.link, decided_by=caller.name, decided_at=now()
    )
    with project_transaction(database, project.name) as connection:
        if body.commit:
            wanted = AlertFilter(commit=resolve_ref(connection, project, body.commit).sha)
            if not (headers := find_alert_headers(connection, project, wanted)):
                raise NotFoundError(f"No alert stands on the commit {body.commit!r}.")
        else:
            headers = get_alert_headers(connection, project, body.ids or ())
        ids = [header.id for header in headers]
        record_decision(connection, ids, decision)
        which = f"the alert {ids[0]}" if len(ids) == 1 else counted(len(ids), "alert")
        summary = f"Triaged {which} as {body.triage}." if body.triage else f"Took back the triage of {which}."
        log_change(connection, caller, project.name, "alerts.triaged", summary, ids=ids, triage=body.triage)
    with database.read() as connection:
        return Page(items=get_alerts(connection, project, ids), next=None)


@router.get("/alerts/{alert_id}", dependencies=[needs(Permission.READ)])
def get_alert_detail(alert_id: str, project: ProjectDep, database: DatabaseDep) -> AlertDetail:
    """One alert, with its cells, its candidates, what changed around it, and who triaged it."""
    with database.read() as connection:
        return get_alert(connection, project, alert_id)


@router.get("/alerts/{alert_id}/explanation", response_class=HTMLResponse, dependencies=[needs(Permission.READ)])
def get_explanation(alert_id: str, project: ProjectDep, caller: CallerDep, database: DatabaseDep) -> HTMLResponse:
    """The page on which an agent explains the alert. It quotes source code, so even a public project needs a token."""
    caller.require(Permission.READ, project.name)
    with database.read() as connection:
        return HTMLResponse(load_page(connection, project, alert_id), headers=_UNTRUSTED_PAGE)


@router.post("/alerts/{alert_id}/investigate", dependencies=[needs(Permission.QUEUE_JOBS)])
def investigate_alert(
    alert_id: str, project: ProjectDep, database: DatabaseDep, dispatcher: DispatcherDep
) -> AlertDetail:
    """Confirm and bisect an alert that is too old to be picked up, or once more. One under way just goes on."""
    with project_transaction(database, project.name) as connection:
        get_alert_headers(connection, project, [alert_id])
        (row,) = find_investigation_rows(connection, project, alerts.c.id == alert_id)
        if reason := reason_to_skip(project, row):
            raise RefusalError(409, f"There is nothing to measure, because {reason}.")
        if row.ended_at or not row.started_at:
            open_investigation(connection, project, row)
    dispatcher.advance_investigations(project)
    with database.read() as connection:
        return get_alert(connection, project, alert_id)
