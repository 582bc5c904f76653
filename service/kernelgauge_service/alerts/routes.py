"""The routes that read and triage alerts."""

from __future__ import annotations

from typing import Annotated, Literal

from fastapi import APIRouter, Query

from kernelgauge.detection import Status
from kernelgauge.document import Moment
from kernelgauge_service.access.roles import Permission
from kernelgauge_service.access.rules import needs
from kernelgauge_service.alerts.listing import AlertFilter, list_alerts
from kernelgauge_service.alerts.models import Alert, AlertKind, Triage
from kernelgauge_service.dependencies import PROJECT_PATH, DatabaseDep, ProjectDep
from kernelgauge_service.paging import Page, PagingDep

router = APIRouter(prefix=PROJECT_PATH, tags=["alerts"])


@router.get("/alerts", dependencies=[needs(Permission.READ)])
def get_alert_list(
    project: ProjectDep,
    database: DatabaseDep,
    paging: PagingDep,
    kind: Annotated[list[AlertKind] | None, Query()] = None,
    status: Annotated[list[Status] | None, Query(description="By default, all but `dismissed`.")] = None,
    triage: Annotated[list[Triage | Literal["none"]] | None, Query()] = None,
    is_open: Annotated[bool | None, Query(alias="open")] = None,
    gpu: Annotated[str | None, Query(description="A name, or a unique part of one.")] = None,
    commit: Annotated[str | None, Query(description="A sha, a prefix of one, a tag or a branch.")] = None,
    benchmark: str | None = None,
    branch: Annotated[str | None, Query(description="By default, every tracked branch.")] = None,
    since: Annotated[Moment | None, Query(description="Alerts whose `updated_at` is this time or later.")] = None,
) -> Page[Alert]:
    """Alerts, newest commit first. `kind`, `status` and `triage` may be repeated."""
    wanted = AlertFilter(kind or (), status or (), triage or (), is_open, gpu, commit, benchmark, branch, since)
    with database.read() as connection:
        return list_alerts(connection, project, wanted, paging)
