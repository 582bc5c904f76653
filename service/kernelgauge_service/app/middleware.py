"""Middleware that runs before any route: the limits on a request, and a reverse proxy's path prefix."""

from __future__ import annotations

import re
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kernelgauge.document import limits
from kernelgauge.errors import UserError
from kernelgauge_service.app.problems import render_json
from kernelgauge_service.errors import RefusalError

_OTHER_BODY_BYTES = 2**20
_GATE_BODY_BYTES = 32 * 2**20  # anyone may ask a public project's gate
_REPORT_BODY_BYTES = 8 * 2**20  # an explanation's page, even if JSON must escape each character
_PROJECT_ROUTE = re.compile(r"/api/v1/projects/[^/]+/(?:(\w+)|jobs/\d+/attempts/\d+(/report))$")

_URL = re.compile(r"https?://[A-Za-z0-9.:\[\]_-]+(/[A-Za-z0-9._~-]+)*")


def too_large(limit: int, when: str = "") -> str:
    return f"The body is larger than the limit of {limit // 2**20} MiB{when}."


class RequestLimits:
    """Refuses oversized bodies, and URLs with a NUL byte, which PostgreSQL cannot store."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        request = Request(scope)
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:
            refusal = RefusalError(400, "The URL must not contain a NUL byte.")
            await render_json(request, refusal)(scope, receive, send)
            return

        route = _PROJECT_ROUTE.search(scope["path"])
        sizes = {"runs": limits.BODY_BYTES, "gate": _GATE_BODY_BYTES, "/report": _REPORT_BODY_BYTES}
        limit = sizes.get((route[1] or route[2]) if route else "", _OTHER_BODY_BYTES)
        declared = request.headers.get("content-length", "")
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            if not (declared.isdecimal() and int(declared) > limit):
                message = await receive()
                received += len(message.get("body", b""))
                if received <= limit:
                    return message
            # FastAPI turns any other exception met while reading a body into a 400.
            raise HTTPException(413, too_large(limit))

        await self.app(scope, receive_within_limit, send)


def check_public_url(text: str) -> str:
    if not _URL.fullmatch(url := text.rstrip("/")):
        raise UserError("The public URL must look like https://perf.example.org or https://example.org/kernelgauge.")
    return url


class PathPrefix:
    """Serves under the public URL's path, whether or not the proxy strips it from requests."""

    def __init__(self, app: ASGIApp, public_url: str) -> None:
        self.app = app
        self.prefix = urlsplit(public_url).path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and self.prefix:
            path = scope["path"]
            if path == self.prefix:
                path += "/"
            elif not path.startswith(f"{self.prefix}/"):
                path = self.prefix + path
            scope.update(root_path=self.prefix, path=path)
        await self.app(scope, receive, send)
