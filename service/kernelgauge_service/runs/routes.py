"""Routes that read runs."""

from __future__ import annotations

from dataclasses import fields
from typing import Annotated

from fastapi import APIRouter, Query, Response

from kernelgauge.document import Purpose
from kernelgauge_service.access.roles import Permission
from kernelgauge_service.access.rules import needs
from kernelgauge_service.dependencies import PROJECT_PATH, DatabaseDep, ProjectDep
from kernelgauge_service.downloads import EVERYTHING, OTHER_FORMATS, FormatChoice, download_table
from kernelgauge_service.paging import Page, PagingDep
from kernelgauge_service.parameters import BenchmarkFilter, CommitFilter, GpuFilter, NumberFilter
from kernelgauge_service.runs.queries import RunInfo, get_run, list_runs
from kernelgauge_service.runs.results import CellResult, RunResult, run_results

router = APIRouter(prefix=PROJECT_PATH, tags=["runs"], dependencies=[needs(Permission.READ)])


@router.get("/runs")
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


@router.get("/runs/{id:text}")
def run(id: str, project: ProjectDep, database: DatabaseDep) -> RunInfo:
    """One run, by its document's `id`."""
    with database.read() as connection:
        return get_run(connection, project, id)


# Not under /runs/{id}, where it could be the end of an id.
@router.get("/results", response_model=Page[RunResult], responses=OTHER_FORMATS)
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
