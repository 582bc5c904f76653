"""Signing a browser in and out."""

from __future__ import annotations

from fastapi import APIRouter, Request, Response

from kernelgauge_service.access import sessions
from kernelgauge_service.access.rules import ANY_ROLE, CallerDep
from kernelgauge_service.dependencies import DatabaseDep

router = APIRouter(prefix="/api/v1/session", tags=["access"], dependencies=[ANY_ROLE])


@router.post("", status_code=204)
def sign_in(request: Request, response: Response, caller: CallerDep, database: DatabaseDep) -> None:
    """Trade the bearer token for a session cookie."""
    if caller.token is None:
        return
    with database.write() as connection:
        secret = sessions.start_session(connection, caller.token)
    response.set_cookie(
        sessions.COOKIE,
        secret,
        max_age=int(sessions.LIFETIME.total_seconds()),
        path=_cookie_path(request),
        secure=request.url.scheme == "https" or request.headers.get("origin", "").startswith("https://"),
        httponly=True,
        samesite="lax",
    )


@router.delete("", status_code=204)
def sign_out(request: Request, response: Response, database: DatabaseDep) -> None:
    """End the cookie's session."""
    with database.write() as connection:
        sessions.end_session(connection, request.cookies.get(sessions.COOKIE, ""))
    response.delete_cookie(sessions.COOKIE, path=_cookie_path(request))


def _cookie_path(request: Request) -> str:
    return str(request.scope.get("root_path") or "/")
