"""All alerts, to filter and to triage in bulk."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from fastapi import Response

from kernelgauge.detection.alerts import Kind, Triage
from kernelgauge_dashboard.rendering import ViewDep, project_router
from kernelgauge_service.catalog.gpus import all_gpus
from kernelgauge_service.dependencies import DatabaseDep, ProjectDep
from kernelgauge_service.paging import Paging
from kernelgauge_service.verdicts.alerts.listing import AlertFilter, find_marks, list_alerts
from kernelgauge_service.verdicts.alerts.models import AlertStatus

router = project_router()

_ALERTS = 100


@router.get("/alerts")
def alerts_page(
    view: ViewDep,
    project: ProjectDep,
    database: DatabaseDep,
    show: Literal["open", "all", AlertStatus] = "open",
    kind: Kind | None = None,
    triage: Triage | Literal["none"] | None = None,
    gpu: str | None = None,
    benchmark: str | None = None,
    branch: str | None = None,
    commit: str | None = None,
    cursor: str | None = None,
) -> Response:
    wanted = AlertFilter(
        kind=[kind] if kind else [],
        status=[] if show == "open" or show == "all" else [show],
        triage=[triage] if triage else [],
        open=True if show == "open" else None,
        gpu=gpu,
        commit=commit,
        benchmark=benchmark,
        branch=branch,
    )
    with database.read() as connection:
        every = find_marks(connection, project, AlertFilter())
        return view.render(
            "alerts.html",
            show=show,
            alerts=list_alerts(connection, project, wanted, Paging(_ALERTS, cursor)),
            count=len(find_marks(connection, project, wanted)),
            count_of_all=len(find_marks(connection, project, replace(wanted, open=None, status=()))),
            gpus=[one.name for one in all_gpus(connection, project)],
            benchmarks=sorted({mark.benchmark for mark in every}),
            branches=sorted({mark.branch for mark in every}),
        )
