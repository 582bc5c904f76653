"""Finds the job that explains an alert's commit, and the page that it has written."""

from __future__ import annotations

from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from kernelgauge_service.actions.jobs.listing import JobStatus
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.errors import NotFoundError
from kernelgauge_service.storage.tables import explanations, jobs
from kernelgauge_service.verdicts.alerts.kernels import explaining
from kernelgauge_service.verdicts.alerts.listing import get_alerts


class ExplainingJob(BaseModel):
    """The job that follows a bisection, and compares the alert's commit with its parent."""

    job: int
    status: JobStatus
    page: str | None = Field(description="Once an agent has attached it, its path after the server's address.")


def find_explanation(
    connection: Connection, project: Project, alert_id: str, base: str, commit: str
) -> ExplainingJob | None:
    query = select(jobs.c.id, jobs.c.status, explanations.c.alert_id).outerjoin_from(jobs, explanations)
    query = query.where(jobs.c.project_id == project.id, *explaining(alert_id, base, commit))
    if (row := connection.execute(query.order_by(jobs.c.id.desc())).first()) is None:
        return None
    page = row.alert_id and f"/api/v1/projects/{project.name}/alerts/{alert_id}/explanation"
    return ExplainingJob(job=row.id, status=row.status, page=page)


def load_page(connection: Connection, project: Project, alert_id: str) -> str:
    (alert,) = get_alerts(connection, project, [alert_id])
    query = select(explanations.c.page).join_from(explanations, jobs).where(explanations.c.alert_id == alert.id)
    page: str | None = connection.scalar(query.where(*explaining(alert.id, alert.base_commit, alert.commit)))
    if page is None:
        raise NotFoundError(f"No agent has explained this alert's commit; try `kernelgauge explain {alert.id}`.")
    return page
