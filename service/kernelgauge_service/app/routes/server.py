"""Routes about the server itself: its health, its metrics and its OpenAPI document."""

from __future__ import annotations

from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from sqlalchemy import func, select

from kernelgauge.document.schema import RunDocument
from kernelgauge_service.actions.notifications.outbox import PENDING
from kernelgauge_service.app.auth import needs
from kernelgauge_service.app.dependencies import DatabaseDep
from kernelgauge_service.app.monitoring import Metrics
from kernelgauge_service.catalog.access import Permission
from kernelgauge_service.storage.tables import jobs, pending_analyses, projects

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


@router.get("/openapi.json", dependencies=[needs(Permission.READ)], include_in_schema=False)
def openapi(request: Request) -> dict[str, Any]:
    document: dict[str, Any] = request.app.openapi()
    # The ingest route reads its own body, so FastAPI does not know the model.
    run = RunDocument.model_json_schema(ref_template="#/components/schemas/{model}")
    schemas = {**run.pop("$defs"), "RunDocument": run, **document["components"]["schemas"]}
    servers = [{"url": request.scope.get("root_path") or "/"}]
    return {**document, "servers": servers, "components": {**document["components"], "schemas": schemas}}
