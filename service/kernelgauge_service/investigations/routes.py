"""The route that has an alert measured again."""

from __future__ import annotations

from fastapi import APIRouter

from kernelgauge_service.access.roles import Permission
from kernelgauge_service.access.rules import needs
from kernelgauge_service.dependencies import PROJECT_PATH, DatabaseDep, ProjectDep
from kernelgauge_service.errors import RefusalError
from kernelgauge_service.investigations.cases import find_cases, reason_to_leave
from kernelgauge_service.investigations.course import open_investigation
from kernelgauge_service.investigations.dispatcher import DispatcherDep
from kernelgauge_service.projects import changing
from kernelgauge_service.verdicts.alerts.detail import get_alert
from kernelgauge_service.verdicts.alerts.listing import get_marks
from kernelgauge_service.verdicts.alerts.models import AlertDetail
from kernelgauge_service.verdicts.alerts.tables import alerts

router = APIRouter(prefix=PROJECT_PATH, tags=["alerts"])


@router.post("/alerts/{alert_id}/investigate", dependencies=[needs(Permission.QUEUE_JOBS)])
def investigate_alert(
    alert_id: str, project: ProjectDep, database: DatabaseDep, dispatcher: DispatcherDep
) -> AlertDetail:
    """Confirm and bisect an alert that is too old to be picked up, or once more. One under way just goes on."""
    with changing(database, project.name) as connection:
        get_marks(connection, project, [alert_id])
        (case,) = find_cases(connection, project, alerts.c.id == alert_id)
        if reason := reason_to_leave(project, case):
            raise RefusalError(409, f"There is nothing to measure, because {reason}.")
        if case.ended_at or not case.started_at:
            open_investigation(connection, project, case)
    dispatcher.tend(project)
    with database.read() as connection:
        return get_alert(connection, project, alert_id)
