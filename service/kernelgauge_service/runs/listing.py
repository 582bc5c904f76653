"""Lists and describes runs, without their results."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, Row, select

from kernelgauge.document.cells import Scalar
from kernelgauge.document.schema import Conditions, Device, Origin, Pair, PullRequest, Purpose, Shard
from kernelgauge_service.catalog.gpus import find_gpu
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.errors import NotFoundError
from kernelgauge_service.paging import Page, Paging
from kernelgauge_service.runs.history import IS_EXCLUDED, on_branch
from kernelgauge_service.runs.refs import resolve_ref
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import commits, gpus, pending_analyses, runs


class RunInfo(BaseModel):
    id: str
    commit: str
    branch: str
    gpu: str
    purpose: Purpose
    dirty: bool
    imported: bool
    held: bool = Field(description="It is out of history until its backfill has checked it.")
    excluded: bool = Field(description="An admin took it out of history.")
    analysed: bool
    measured_at: datetime | None
    received_at: datetime
    result_count: int
    device: Device
    environment: dict[str, Scalar] = {}
    local_builds: list[str] = []
    conditions: Conditions | None = None
    pull_request: PullRequest | None = None
    pair: Pair | None = None
    shard: Shard | None = None
    origin: Origin | None = None


def list_runs(
    connection: Connection,
    project: Project,
    paging: Paging,
    *,
    gpu: str | None = None,
    commit: str | None = None,
    branch: str | None = None,
    purpose: Purpose | None = None,
    pull_request: int | None = None,
) -> Page[RunInfo]:
    """One page of the runs that match the filters, the last to arrive first."""
    conditions: list[ColumnElement[bool]] = [runs.c.project_id == project.id]
    if gpu:
        conditions.append(runs.c.gpu_id == find_gpu(connection, project, gpu).id)
    if commit:
        conditions.append(runs.c.commit_id == resolve_ref(connection, project, commit).id)
    if branch:
        conditions.append(on_branch(project, branch))
    if purpose:
        conditions.append(runs.c.purpose == purpose)
    if pull_request is not None:
        conditions.append(runs.c.pull_request == pull_request)
    ids, following = paging.cut(
        connection.scalars(select(runs.c.id).where(*conditions).order_by(-runs.c.id)).all(), int
    )
    return Page(items=describe_runs(connection, project, ids), next=following)


def get_run(connection: Connection, project: Project, document_id: str) -> RunInfo:
    return describe_runs(connection, project, [find_run_id(connection, project, document_id)])[0]


def find_run_id(connection: Connection, project: Project, document_id: str) -> int:
    query = select(runs.c.id).where(runs.c.project_id == project.id, runs.c.document_id == document_id)
    if (run_id := connection.scalar(query)) is None:
        raise NotFoundError(f"There is no run {document_id!r} in {project.name}.", code="run_not_found")
    return int(run_id)


def describe_runs(connection: Connection, project: Project, ids: Sequence[int]) -> list[RunInfo]:
    """Describe the runs with these ids, in the same order."""
    pending = runs.c.id.in_(select(pending_analyses.c.run_id).where(~pending_analyses.c.silent))
    query = (
        select(runs, commits.c.sha, gpus.c.name, IS_EXCLUDED.label("excluded"), pending.label("pending"))
        .join(commits, commits.c.id == runs.c.commit_id)
        .join(gpus, gpus.c.id == runs.c.gpu_id)
    )
    rows = {row.id: row for row in rows_among(connection, query, runs.c.id, ids)}
    return [_describe(project, rows[run_id]) for run_id in ids]


def _describe(project: Project, row: Row[Any]) -> RunInfo:
    return RunInfo(
        id=row.document_id,
        commit=row.sha,
        branch=project.branch_name(row.branch),
        gpu=row.name,
        purpose=row.purpose,
        dirty=row.dirty,
        imported=row.imported,
        held=row.held,
        excluded=row.excluded,
        analysed=not row.pending,
        measured_at=row.measured_at,
        received_at=row.received_at,
        result_count=row.result_count,
        **row.details,
    )
