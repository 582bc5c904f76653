"""The page of one commit: its verdicts, alerts and runs."""

from __future__ import annotations

from fastapi import Response

from kernelgauge_dashboard.rendering import ViewDep, project_router
from kernelgauge_dashboard.sorting import sorted_gpus, urgency
from kernelgauge_service.app.dependencies import DatabaseDep, ProjectDep
from kernelgauge_service.app.parameters import ANY_TEXT
from kernelgauge_service.paging import Paging
from kernelgauge_service.runs.activity import list_gpus
from kernelgauge_service.verdicts.alerts.listing import AlertFilter, list_alerts
from kernelgauge_service.verdicts.commits import get_commit

router = project_router()

_ALERTS = 200


@router.get(f"/commits/{{ref:{ANY_TEXT}}}")
def commit_page(view: ViewDep, project: ProjectDep, database: DatabaseDep, ref: str) -> Response:
    with database.read() as connection:
        commit = get_commit(connection, project, ref)
        alerts = list_alerts(connection, project, AlertFilter(commit=commit.sha), Paging(_ALERTS))
        fixed = list_alerts(
            connection, project, AlertFilter(status=["recovered"], recovered_at=[commit.sha]), Paging(_ALERTS)
        )
        order = [gpu.name for gpu in sorted_gpus(list_gpus(connection, project))]
    commit.gpus.sort(key=lambda cell: order.index(cell.gpu))
    alerts.items.sort(key=urgency)
    return view.render("commit.html", commit=commit, alerts=alerts, fixed=fixed.items)
