"""Puts the features together as one application."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from typing import Any

from anyio import CapacityLimiter
from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.middleware.gzip import GZipMiddleware

from kernelgauge import __version__
from kernelgauge.document import RunDocument
from kernelgauge_service.access.roles import Permission
from kernelgauge_service.access.rules import needs
from kernelgauge_service.background import BackgroundWork
from kernelgauge_service.errors import Problem, handle_errors
from kernelgauge_service.features import all_routers
from kernelgauge_service.investigations.dispatcher import Dispatcher
from kernelgauge_service.monitoring.metrics import Metrics
from kernelgauge_service.monitoring.requests import RequestLog
from kernelgauge_service.notifications.worker import Notifier, NotifyOptions
from kernelgauge_service.parameters import refuse_unknown_parameters
from kernelgauge_service.public_url import PathPrefix
from kernelgauge_service.request_limits import RequestLimits
from kernelgauge_service.storage.database import Database
from kernelgauge_service.verdicts.analysis.worker import Analyser

# Parsing holds the GIL, so more at once would cost memory and slow the pages without storing runs any sooner.
_RUNS_INGESTED_AT_ONCE = 2

_router = APIRouter(tags=["server"])


@_router.get("/openapi.json", dependencies=[needs(Permission.READ)], include_in_schema=False)
def openapi(request: Request) -> dict[str, Any]:
    document: dict[str, Any] = request.app.openapi()
    # The ingest route reads its own body, so FastAPI does not know the model.
    run = RunDocument.model_json_schema(ref_template="#/components/schemas/{model}")
    schemas = {**run.pop("$defs"), "RunDocument": run, **document["components"]["schemas"]}
    servers = [{"url": request.scope.get("root_path") or "/"}]
    return {**document, "servers": servers, "components": {**document["components"], "schemas": schemas}}


def create_app(database: Database, public_url: str | None = None, notify: NotifyOptions | None = None) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.ingest_slots = CapacityLimiter(_RUNS_INGESTED_AT_ONCE)
        with ExitStack() as started:
            for work in background:
                work.start()
                started.callback(work.stop)
            yield

    # No openapi_url: FastAPI's own route has no access rule, and its pages load scripts from a CDN.
    app = FastAPI(title="kernelgauge", version=__version__, lifespan=lifespan, openapi_url=None)
    app.state.database = database
    app.state.public_url = public_url
    app.state.analyser = Analyser(database)
    app.state.notifier = Notifier(database, public_url, notify or NotifyOptions())
    app.state.dispatcher = Dispatcher(database, app.state.analyser)
    background: list[BackgroundWork] = [app.state.analyser, app.state.dispatcher, app.state.notifier]
    app.state.metrics = Metrics()
    app.add_middleware(GZipMiddleware, compresslevel=3)
    app.add_middleware(RequestLimits)
    app.add_middleware(RequestLog, app.state.metrics)
    if public_url:
        app.add_middleware(PathPrefix, public_url)
    handle_errors(app)
    problems: dict[int | str, dict[str, Any]] = {
        "4XX": {"model": Problem, "description": "Refused."},
        503: {"model": Problem, "description": "Try again later."},
    }
    for router in (_router, *all_routers()):
        is_api = "server" not in router.tags  # probes and scrapers add parameters of their own
        app.include_router(router, responses=problems, dependencies=[Depends(refuse_unknown_parameters)] * is_api)
    return app
