"""What a supervisor and Prometheus ask."""

from __future__ import annotations

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from sqlalchemy import func, select

from kernelgauge_service.access.roles import Permission
from kernelgauge_service.access.rules import needs
from kernelgauge_service.dependencies import DatabaseDep
from kernelgauge_service.jobs.tables import jobs
from kernelgauge_service.monitoring.metrics import Metrics
from kernelgauge_service.notifications.outbox import PENDING
from kernelgauge_service.storage.tables import projects
from kernelgauge_service.verdicts.analysis.tables import pending_analyses

router = APIRouter(tags=["server"])

_BACKLOGS = {
    "analysis": select(func.count()).select_from(pending_analyses),
    "deliveries": select(func.count()).where(PENDING),
    "jobs": select(func.count()).where(jobs.c.status == "queued"),
}


@router.head("/healthz", include_in_schema=False)  # what many uptime monitors send
@router.get("/healthz")
def health(database: DatabaseDep) -> dict[str, str]:
    """200 when the database answers."""
    with database.read() as connection:
        connection.execute(select(projects.c.id).limit(1))
    return {"status": "ok"}


@router.get("/metrics", dependencies=[needs(Permission.READ)], response_class=PlainTextResponse)
def scrape(request: Request, database: DatabaseDep) -> PlainTextResponse:
    """Metrics in Prometheus's text format."""
    metrics: Metrics = request.app.state.metrics
    with database.read() as connection:
        for queue, count in _BACKLOGS.items():
            metrics.backlog.labels(queue).set(connection.execute(count).scalar_one())
    return PlainTextResponse(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)
