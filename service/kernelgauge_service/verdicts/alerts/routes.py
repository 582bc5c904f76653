"""The routes that read and triage alerts."""

from __future__ import annotations

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from kernelgauge import limits
from kernelgauge.detection.alerts import Kind, Triage
from kernelgauge.document import Label, Moment, Name, Text, invalid
from kernelgauge.exports import ALERT_COLUMNS
from kernelgauge_service.access.roles import Permission
from kernelgauge_service.access.rules import CallerDep, needs
from kernelgauge_service.dependencies import PROJECT_PATH, DatabaseDep, ProjectDep
from kernelgauge_service.downloads import EVERYTHING, OTHER_FORMATS, FormatChoice, download_table
from kernelgauge_service.errors import NotFoundError
from kernelgauge_service.history.refs import resolve_ref
from kernelgauge_service.paging import Page, PagingDep
from kernelgauge_service.parameters import BenchmarkFilter, CommitFilter, GpuFilter
from kernelgauge_service.projects import project_lock
from kernelgauge_service.storage.columns import now
from kernelgauge_service.storage.database import hold_lock
from kernelgauge_service.verdicts.alerts.detail import get_alert
from kernelgauge_service.verdicts.alerts.listing import AlertFilter, find_marks, get_alerts, get_marks, list_alerts
from kernelgauge_service.verdicts.alerts.models import Alert, AlertDetail, AlertStatus, TriageDecision
from kernelgauge_service.verdicts.alerts.triage import record_decision

router = APIRouter(prefix=PROJECT_PATH, tags=["alerts"])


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
    with database.write() as connection:
        hold_lock(connection, project_lock(project.name))
        if body.commit:
            wanted = AlertFilter(commit=resolve_ref(connection, project, body.commit).sha)
            if not (marks := find_marks(connection, project, wanted)):
                raise NotFoundError(f"No alert stands on the commit {body.commit!r}.")
        else:
            marks = get_marks(connection, project, body.ids or ())
        ids = [mark.id for mark in marks]
        record_decision(connection, ids, decision)
    with database.read() as connection:
        return Page(items=get_alerts(connection, project, ids), next=None)


@router.get("/alerts/{alert_id}", dependencies=[needs(Permission.READ)])
def get_alert_detail(alert_id: str, project: ProjectDep, database: DatabaseDep) -> AlertDetail:
    """One alert, with its cells, its candidates, what changed around it, and who triaged it."""
    with database.read() as connection:
        return get_alert(connection, project, alert_id)
