"""The route that takes run documents."""

from __future__ import annotations

from tempfile import SpooledTemporaryFile
from typing import IO, Annotated

from anyio import to_thread
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from kernelgauge.document_json import content_hash, load_json, validate_document
from kernelgauge_service.access.caller import Caller
from kernelgauge_service.access.roles import Permission
from kernelgauge_service.access.rules import CallerDep, needs
from kernelgauge_service.analysis.worker import AnalyserDep
from kernelgauge_service.dependencies import PROJECT_PATH, DatabaseDep
from kernelgauge_service.errors import RefusalError
from kernelgauge_service.ingest.body import decode_body
from kernelgauge_service.ingest.store import StoredRun, store_run
from kernelgauge_service.storage.database import Database

router = APIRouter(prefix=PROJECT_PATH, tags=["runs"])

_BODY_BYTES_IN_MEMORY = 4 * 2**20
_BODY = {"required": True, "content": {"application/json": {"schema": {"$ref": "#/components/schemas/RunDocument"}}}}


class Receipt(BaseModel):
    id: str
    result_count: int


@router.post(
    "/runs",
    status_code=201,
    dependencies=[needs(Permission.POST_PULL_REQUEST_RUNS)],
    responses={200: {"model": Receipt, "description": "This very run was already stored."}},
    openapi_extra={"requestBody": _BODY},
)
async def post_run(
    project: str,
    request: Request,
    response: Response,
    caller: CallerDep,
    database: DatabaseDep,
    analyser: AnalyserDep,
    wait: Annotated[bool, Query(description="Answer only once the run is analysed.")] = False,
) -> Receipt:
    """Store a run document, plain or with `Content-Encoding: gzip`. The first run creates the project."""
    with SpooledTemporaryFile(_BODY_BYTES_IN_MEMORY) as body:
        await _receive(request, body)
        encoding = request.headers.get("content-encoding", "")
        receipt, stored = await to_thread.run_sync(
            _ingest, database, caller, project, body, encoding, limiter=request.app.state.ingest_slots
        )
    if stored.is_new:
        request.app.state.metrics.runs.inc()
        request.app.state.metrics.results.inc(receipt.result_count)
    analyser.wake()
    if wait:
        await analyser.wait_for(stored.run_id)
    response.status_code = 201 if stored.is_new else 200
    return receipt


async def _receive(request: Request, body: IO[bytes]) -> None:
    try:
        async for piece in request.stream():
            body.write(piece)
        body.seek(0)
    except ClientDisconnect:
        raise RefusalError(400, "The connection closed before the whole body arrived.") from None
    except OSError as error:
        raise RefusalError(503, f"The server cannot buffer the body: {error.strerror}.") from error


def _ingest(
    database: Database, caller: Caller, project: str, body: IO[bytes], encoding: str
) -> tuple[Receipt, StoredRun]:
    value = load_json(decode_body(body, encoding))
    document = validate_document(value)
    if document.purpose != "pull_request":
        caller.require(Permission.POST_ANY_RUN, project)
    digest = content_hash(value)
    del value  # as large as the document
    stored = store_run(database, project, document, digest)
    return Receipt(id=document.id, result_count=len(document.results)), stored
