"""Turns errors into HTTP answers."""

from __future__ import annotations

import logging
from collections.abc import Callable

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from kernelgauge.document.parsing import DocumentTooLargeError, describe_error
from kernelgauge.errors import DocumentError, UserError
from kernelgauge_service.errors import ErrorCode, RefusalError
from kernelgauge_service.storage.database import DATABASE_OUTAGES, describe_failure

logger = logging.getLogger(__name__)

_EXPECTED_ERRORS = (UserError, RequestValidationError, HTTPException, ClientDisconnect, *DATABASE_OUTAGES)


class Problem(BaseModel):
    """The body of every error."""

    detail: str
    code: ErrorCode | None = Field(default=None, description="Names the cause, where the status alone does not.")
    field: str | None = Field(default=None, description="The path of the input at fault.")


def render_json(request: Request, refusal: RefusalError) -> Response:
    body = Problem(
        detail=str(refusal).encode(errors="backslashreplace").decode(), code=refusal.code, field=refusal.field
    )
    return JSONResponse(body.model_dump(exclude_none=True), refusal.status, refusal.headers)


def handle_errors(app: FastAPI, render: Callable[[Request, RefusalError], Response] = render_json) -> None:
    """Answer every expected error through `render`. A later call replaces an earlier one."""
    for kind in _EXPECTED_ERRORS:
        app.add_exception_handler(kind, lambda request, error: render(request, _as_refusal(error)))
    app.add_exception_handler(Exception, _answer_fault)


def _as_refusal(error: Exception) -> RefusalError:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        path = first["loc"][1:] if first["type"] != "json_invalid" else ()
        error = describe_error({**first, "loc": path or first["loc"][:1]})
    if isinstance(error, RefusalError):
        return error
    if isinstance(error, DocumentError):
        status = 413 if isinstance(error, DocumentTooLargeError) else 422
        return RefusalError(status, str(error), field=error.field or None)
    if isinstance(error, HTTPException):
        return RefusalError(error.status_code, error.detail, headers=error.headers)
    if isinstance(error, ClientDisconnect):
        return RefusalError(400, "The connection closed before the whole body arrived.")
    if isinstance(error, DATABASE_OUTAGES):
        logger.error("The database failed: %s", describe_failure(error))
        return RefusalError(503, "The database is unavailable or full; try again.", headers={"Retry-After": "5"})
    return RefusalError(422, str(error))


def _answer_fault(request: Request, error: Exception) -> Response:
    """Answer 500 without the error's text, which may hold a secret. The web server logs the error afterwards."""
    return render_json(request, RefusalError(500, "The server met an error of its own; its log has the cause."))
