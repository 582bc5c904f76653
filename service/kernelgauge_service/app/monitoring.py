"""The server's log format and Prometheus metrics, and the middleware that records each request in both."""

from __future__ import annotations

import json
import logging
import re
import sys
import time
from datetime import datetime, timezone
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# No code logs a secret on purpose, but a client can put its token into a path.
_SECRETS = re.compile(r"\b(kg|whsec)_[A-Za-z0-9+/_=-]{32,}")

_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)

logger = logging.getLogger(__name__)

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")


class LogFormatter(logging.Formatter):
    """Writes one JSON object a line, or plain lines for a person at a terminal, and hides secrets."""

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, timezone.utc).isoformat(timespec="milliseconds")
        fields: dict[str, Any] = getattr(record, "fields", {})
        trace = {"exception": self.formatException(record.exc_info)} if record.exc_info else {}
        if self._as_json:
            head = {"time": time, "level": record.levelname.lower(), "logger": record.name}
            line = json.dumps({**head, "message": record.getMessage(), **fields, **trace}, default=str)
        else:
            words = [time, record.levelname, record.getMessage(), *(f"{key}={value}" for key, value in fields.items())]
            line = "\n".join([" ".join(words), *trace.values()])
        return _SECRETS.sub(r"\1_[hidden]", line)


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter(as_json=not sys.stderr.isatty()))
    # Libraries stay at WARNING: at INFO httpx logs each URL, and a Slack webhook's URL is its secret.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("kernelgauge_service").setLevel(logging.INFO)


class Metrics:
    """One server's Prometheus metrics. No label holds a project's name, because any reader may scrape them."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Histogram(
            "kernelgauge_request_seconds",
            "Time to answer a request.",
            ["method", "route", "status"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.runs = Counter("kernelgauge_runs_stored", "Runs that this server stored.", registry=registry)
        self.results = Counter("kernelgauge_results_stored", "Results that this server stored.", registry=registry)
        self.backlog = Gauge("kernelgauge_backlog", "Work that is due, on all servers.", ["queue"], registry=registry)


class RequestLog:
    """Middleware that logs and times each request."""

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
