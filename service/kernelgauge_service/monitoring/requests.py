"""Logs and counts each request."""

from __future__ import annotations

import logging
import time
from http import HTTPStatus
from urllib.parse import quote

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kernelgauge_service.monitoring.metrics import Metrics

logger = logging.getLogger(__name__)

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")


class RequestLog:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app = app
        self.metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        started, status = time.perf_counter(), int(HTTPStatus.INTERNAL_SERVER_ERROR)

        async def send_and_note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, send_and_note_status)
        finally:
            self._record(scope, status, time.perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # Labels come from a fixed set, or a client could make them grow without end.
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self.metrics.requests.labels(method, route, status).observe(seconds)
        if route == "/healthz" and status == HTTPStatus.OK:
            return
        # No query string and no header: that is where secrets travel.
        fields = {"method": method, "path": quote(scope["path"]), "status": status, "ms": round(seconds * 1000, 1)}
        if caller := scope.get("state", {}).get("caller"):
            fields["caller"] = caller.name
        logger.info("request", extra={"fields": fields})
