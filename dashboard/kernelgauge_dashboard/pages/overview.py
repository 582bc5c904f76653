"""What is wrong now, and how each GPU has fared over the last commits."""

from __future__ import annotations

from fastapi import Response

from kernelgauge_dashboard.figures.trend import trend_figure
from kernelgauge_dashboard.rendering import ViewDep, project_router
from kernelgauge_service.alerts.listing import AlertFilter, find_marks, get_alerts, list_alerts
from kernelgauge_service.catalog.refs import list_refs
from kernelgauge_service.catalog.reporting import list_gpus
from kernelgauge_service.commits.queries import list_commits
from kernelgauge_service.commits.trend import trends
from kernelgauge_service.dependencies import DatabaseDep, ProjectDep
from kernelgauge_service.paging import Paging

router = project_router()

_COMMITS = 50
_OPEN_ALERTS = 8
_ALERTS_IN_A_CELL = 2
_OTHER_REFS = 5


@router.get("")
def overview(
    view: ViewDep, project: ProjectDep, database: DatabaseDep, branch: str | None = None, cursor: str | None = None
) -> Response:
    branch = project.branch_name(branch)
    wanted = AlertFilter(open=True, branch=branch)
    with database.read() as connection:
        if not (gpus := list_gpus(connection, project)):
            return view.render("empty.html")
        commits = list_commits(connection, project, Paging(_COMMITS, cursor), branch=branch)
        ids = [i for commit in commits.items for cell in commit.gpus for i in cell.alerts[:_ALERTS_IN_A_CELL]]
        lines = trends(connection, project, branch=branch, count=_COMMITS)
        refs = list_refs(connection, project)
        return view.render(
            "overview.html",
            branch=branch,
            branches=list(dict.fromkeys([*(ref.name for ref in refs if ref.kind == "branch"), branch])),
            pull_requests=[ref for ref in refs if ref.kind == "pull_request"][:_OTHER_REFS],
            open_alerts=list_alerts(connection, project, wanted, Paging(_OPEN_ALERTS)).items,
            open_count=len(find_marks(connection, project, wanted)),
            gpus=gpus,
            commits=commits,
            alerts={alert.id: alert for alert in get_alerts(connection, project, ids)},
            trend=None if cursor else trend_figure(view.links, lines, commits.items[::-1]),
        )
