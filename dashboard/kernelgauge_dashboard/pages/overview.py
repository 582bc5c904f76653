"""What is wrong now, and how each GPU has fared over the last commits."""

from __future__ import annotations

from fastapi import Response

from kernelgauge_dashboard.figures.trend import trend_figure
from kernelgauge_dashboard.rendering import ViewDep, project_router
from kernelgauge_service.alerts.listing import AlertFilter, AlertMark, find_marks, get_alerts, get_marks, list_alerts
from kernelgauge_service.catalog.refs import list_refs
from kernelgauge_service.catalog.reporting import list_gpus
from kernelgauge_service.commits.queries import list_commits
from kernelgauge_service.commits.trend import trends
from kernelgauge_service.dependencies import DatabaseDep, ProjectDep
from kernelgauge_service.paging import Paging

router = project_router()

_COMMITS = 50
_OPEN_ALERTS = 7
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
        cells = [cell for commit in commits.items for cell in commit.gpus]
        rank = {
            mark.id: _urgency(mark) for mark in get_marks(connection, project, [i for c in cells for i in c.alerts])
        }
        for cell in cells:
            cell.alerts.sort(key=rank.__getitem__)
        ids = [alert_id for cell in cells for alert_id in cell.alerts[:_ALERTS_IN_A_CELL]]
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


def _urgency(mark: AlertMark) -> tuple[bool, bool, bool, bool]:
    """Lowest first, so that a crowded cell never hides a regression behind improvements."""
    return not mark.open, mark.kind == "improvement", mark.status == "suspected", mark.kind != "failure"
