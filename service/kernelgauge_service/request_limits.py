"""Refuses oversized bodies and unstorable URLs before any route sees them."""

from __future__ import annotations

import re

from fastapi import HTTPException, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kernelgauge import limits
from kernelgauge_service.errors import RefusalError, render_json

_OTHER_BODY_BYTES = 2**20
_GATE_BODY_BYTES = 32 * 2**20  # anyone may ask a public project's gate
_PROJECT_ROUTE = re.compile(r"/api/v1/projects/[^/]+/(\w+)$")


def too_large(limit: int, when: str = "") -> str:
    return f"The body is larger than the limit of {limit // 2**20} MiB{when}."


class RequestLimits:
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
        limit = {"runs": limits.BODY_BYTES, "gate": _GATE_BODY_BYTES}.get(route[1] if route else "", _OTHER_BODY_BYTES)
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
