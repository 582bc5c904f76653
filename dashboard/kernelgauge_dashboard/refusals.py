"""Errors as pages, for browsers. Programs keep getting JSON."""

from __future__ import annotations

from http import HTTPStatus

from fastapi import Request, Response

from kernelgauge_dashboard.rendering import View
from kernelgauge_service.errors import RefusalError, render_json

_FOR_PROGRAMS = ("/api/", "/static/", "/healthz", "/metrics", "/openapi.json")


def render_refusal(request: Request, refusal: RefusalError) -> Response:
    path = request.scope["path"].removeprefix(request.scope.get("root_path", "").rstrip("/"))
    if path.startswith(_FOR_PROGRAMS):
        return render_json(request, refusal)
    view: View = getattr(request.state, "view", View(request))
    response = view.render(
        "sign_in.html" if refusal.status == HTTPStatus.UNAUTHORIZED else "error.html",
        status_code=refusal.status,
        heading=HTTPStatus(refusal.status).phrase if refusal.status != 422 else "That cannot be shown",
        detail=str(refusal).encode(errors="backslashreplace").decode(),
    )
    response.headers.update(refusal.headers or {})
    return response
