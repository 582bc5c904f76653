"""Routes that store and read runs."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from tempfile import SpooledTemporaryFile
from typing import IO, Annotated, NamedTuple

from anyio import to_thread
from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from kernelgauge.document import limits
from kernelgauge.document.schema import Name, Purpose
from kernelgauge_service.actions.jobs.leasing import store_leased_run
from kernelgauge_service.app.auth import CallerDep, needs
from kernelgauge_service.app.body import read_run
from kernelgauge_service.app.dependencies import PROJECT_PATH, AnalyserDep, DatabaseDep, ProjectDep
from kernelgauge_service.app.new_projects import announce_project
from kernelgauge_service.app.parameters import (
    OTHER_FORMATS,
    BenchmarkFilter,
    CommitFilter,
    FormatChoice,
    GpuFilter,
    NumberFilter,
    PagingDep,
    download_table,
)
from kernelgauge_service.catalog.access import Caller, Permission
from kernelgauge_service.catalog.projects import project_transaction
from kernelgauge_service.errors import RefusalError
from kernelgauge_service.paging import EVERYTHING, Page
from kernelgauge_service.runs.analysis_queue import release_runs
from kernelgauge_service.runs.ingest import StoredRun, store_run
from kernelgauge_service.runs.listing import RunInfo, get_run, list_runs
from kernelgauge_service.runs.results import CellResult, RunResult, run_results
from kernelgauge_service.storage.database import Database

router = APIRouter(prefix=PROJECT_PATH, tags=["runs"])

_BODY_BYTES_IN_MEMORY = 4 * 2**20
_BODY = {"required": True, "content": {"application/json": {"schema": {"$ref": "#/components/schemas/RunDocument"}}}}


class Receipt(BaseModel):
    id: str
    result_count: int


class HeldRuns(BaseModel):
    model_config = ConfigDict(extra="forbid")

    runs: list[Name] = Field(max_length=limits.RESULTS, description="Ids. Those of no held run are ignored.")


class Released(BaseModel):
    run_count: int


class _Lease(NamedTuple):
    job: int
    attempt: int


async def _lease(job: NumberFilter = None, attempt: NumberFilter = None) -> _Lease | None:
    return None if job is None else _Lease(job, attempt or 0)


_LeaseDep = Annotated[_Lease | None, Depends(_lease)]


async def _may_post(project: str, caller: CallerDep, lease: _LeaseDep) -> None:
    caller.require(Permission.LEASE_JOBS if lease else Permission.POST_PULL_REQUEST_RUNS, project)


@router.post(
    "/runs",
    status_code=201,
    dependencies=[Depends(_may_post)],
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
    lease: _LeaseDep,
    wait: Annotated[bool, Query(description="Answer only once the run is analysed.")] = False,
    hold: Annotated[bool, Query(description="Keep the run out of history until it is released.")] = False,
) -> Receipt:
    """Store a run document, plain or with `Content-Encoding: gzip`. The first run creates the project.

    An agent names the `job` and the `attempt` that it has leased.
    """
    with SpooledTemporaryFile(_BODY_BYTES_IN_MEMORY) as body:
        await _receive(request, body)
        encoding = request.headers.get("content-encoding", "")
        receipt, stored = await to_thread.run_sync(
            _ingest, database, caller, project, body, encoding, lease, hold, limiter=request.app.state.ingest_slots
        )
    if stored.created_project:
        await to_thread.run_sync(announce_project, response, database, caller, project)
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
    except OSError as error:
        raise RefusalError(503, f"The server cannot buffer the body: {error.strerror}.") from error


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A run's objects form no cycles, and searching them for some takes a tenth of the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()  # even while another run is read, or a busy server would never collect


@_collector_paused()
def _ingest(
    database: Database, caller: Caller, project: str, body: IO[bytes], encoding: str, lease: _Lease | None, hold: bool
) -> tuple[Receipt, StoredRun]:
    document, digest = read_run(body, encoding)
    if document.purpose != "pull_request" and not lease:
        caller.require(Permission.POST_ANY_RUN, project)
    if lease:
        stored = store_leased_run(database, project, caller, lease.job, lease.attempt, document, digest)
    else:
        stored = store_run(database, project, document, digest, caller, held=hold)
    return Receipt(id=document.id, result_count=len(document.results)), stored


@router.post("/runs/release", dependencies=[needs(Permission.POST_ANY_RUN)])
def post_release(body: HeldRuns, project: ProjectDep, database: DatabaseDep, analyser: AnalyserDep) -> Released:
    """Let held runs into history. They are judged together, so none counts without its repeats."""
    with project_transaction(database, project.name) as connection:
        count = release_runs(connection, project, body.runs)
    analyser.wake()
    return Released(run_count=count)


@router.get("/runs", dependencies=[needs(Permission.READ)])
def runs(
    project: ProjectDep,
    database: DatabaseDep,
    paging: PagingDep,
    gpu: GpuFilter = None,
    commit: CommitFilter = None,
    branch: str | None = None,
    purpose: Purpose | None = None,
    pull_request: NumberFilter = None,
) -> Page[RunInfo]:
    """Runs, the last to arrive first."""
    with database.read() as connection:
        return list_runs(
            connection,
            project,
            paging,
            gpu=gpu,
            commit=commit,
            branch=branch,
            purpose=purpose,
            pull_request=pull_request,
        )


@router.get("/runs/{id:text}", dependencies=[needs(Permission.READ)])
def run(id: str, project: ProjectDep, database: DatabaseDep) -> RunInfo:
    """One run, by its document's `id`."""
    with database.read() as connection:
        return get_run(connection, project, id)


# Not under /runs/{id}, where it could be the end of an id.
@router.get("/results", dependencies=[needs(Permission.READ)], response_model=Page[RunResult], responses=OTHER_FORMATS)
def results(
    project: ProjectDep,
    database: DatabaseDep,
    paging: PagingDep,
    run: Annotated[str, Query(description="The run's `id`.")],
    benchmark: BenchmarkFilter = None,
    series: NumberFilter = None,
    format: FormatChoice = "json",
) -> Page[RunResult] | Response:
    """A run's results, with their samples and fingerprints."""
    with database.read() as connection:
        paging = paging if format == "json" else EVERYTHING
        page = run_results(connection, project, run, paging, benchmark=benchmark, series_id=series)
    columns = [*(field.name for field in fields(CellResult)), "samples"]
    return page if format == "json" else download_table(page.items, columns, format, "results")
