"""One commit: its verdicts, alerts and runs."""

from __future__ import annotations

from fastapi import Response

import kernelgauge_service.parameters  # noqa: F401 (registers the `text` convertor)
from kernelgauge_dashboard.gpu_order import regulars_first
from kernelgauge_dashboard.rendering import ViewDep, project_router
from kernelgauge_dashboard.urgency import urgency
from kernelgauge_service.catalog.reporting import list_gpus
from kernelgauge_service.commits.queries import get_commit
from kernelgauge_service.dependencies import DatabaseDep, ProjectDep
from kernelgauge_service.paging import Paging
from kernelgauge_service.verdicts.alerts.listing import AlertFilter, list_alerts

router = project_router()

_ALERTS = 200


@router.get("/commits/{ref:text}")
def commit_page(view: ViewDep, project: ProjectDep, database: DatabaseDep, ref: str) -> Response:
    with database.read() as connection:
        commit = get_commit(connection, project, ref)
        alerts = list_alerts(connection, project, AlertFilter(commit=commit.sha), Paging(_ALERTS))
        fixed = list_alerts(
            connection, project, AlertFilter(status=["recovered"], recovered_at=[commit.sha]), Paging(_ALERTS)
        )
        order = [gpu.name for gpu in regulars_first(list_gpus(connection, project))]
    commit.gpus.sort(key=lambda cell: order.index(cell.gpu))
    alerts.items.sort(key=urgency)
    return view.render("commit.html", commit=commit, alerts=alerts, fixed=fixed.items)
