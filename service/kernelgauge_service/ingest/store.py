"""Stores one validated run in one transaction."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Connection, insert, select, update

from kernelgauge.compare.documents import timer_revisions, vector_of
from kernelgauge.document import Result, RunDocument
from kernelgauge.units import parse_unit
from kernelgauge_service.errors import RefusalError
from kernelgauge_service.ingest.commits import store_commit, store_tags
from kernelgauge_service.ingest.identities import resolve_cells, resolve_fingerprints, resolve_gpu, resolve_series
from kernelgauge_service.projects import DEFAULT_BRANCHES, Project, ensure_project, project_lock
from kernelgauge_service.storage.bulk import insert_rows
from kernelgauge_service.storage.columns import now
from kernelgauge_service.storage.database import Database, hold_lock
from kernelgauge_service.storage.tables import measurements, outcomes, projects, run_vectors, runs
from kernelgauge_service.storage.vectors import pack_samples, pack_vector
from kernelgauge_service.verdicts.analysis.queue import queue_analysis

_DETAILS = {"device", "environment", "local_builds", "conditions", "pull_request", "pair", "shard", "origin"}


@dataclass(frozen=True)
class StoredRun:
    run_id: int
    is_new: bool


def store_run(
    database: Database,
    project_name: str,
    document: RunDocument,
    content_hash: str,
    admit: Callable[[Connection, Project], None] = lambda *_: None,
) -> StoredRun:
    """`admit` may refuse the run, and what it has checked still holds when the run is stored."""
    with database.write() as connection:
        hold_lock(connection, project_lock(project_name))
        project = ensure_project(connection, project_name)
        admit(connection, project)
        same_id = (runs.c.project_id == project.id) & (runs.c.document_id == document.id)
        if earlier := connection.execute(select(runs.c.id, runs.c.content_hash).where(same_id)).first():
            if earlier.content_hash != content_hash:
                raise RefusalError(409, f"The run {document.id!r} is already stored, with other content.", field="id")
            return StoredRun(earlier.id, is_new=False)

        gpu_id = resolve_gpu(connection, project.id, document.device.model)
        run_id = _store_header(connection, project, gpu_id, document, content_hash)
        _store_results(connection, project.id, gpu_id, run_id, document.results)
        queue_analysis(connection, [run_id])
        return StoredRun(run_id, is_new=True)


def _store_header(
    connection: Connection, project: Project, gpu_id: int, document: RunDocument, content_hash: str
) -> int:
    commit = document.commit
    is_history = document.purpose == "history" and not commit.dirty
    commit_id = store_commit(connection, project.id, commit, from_history=is_history)
    if document.purpose != "pull_request":
        store_tags(connection, project.id, commit_id, commit.tags)
    if is_history:
        _learn_about_project(connection, project, document)
    derived = {"timer_revisions": timer_revisions(document), "changes": commit.changes}
    row = {
        "project_id": project.id,
        "document_id": document.id,
        "content_hash": content_hash,
        "commit_id": commit_id,
        "gpu_id": gpu_id,
        "branch": commit.branch or None,
        "purpose": document.purpose,
        "dirty": commit.dirty,
        "imported": document.imported,
        "card": document.device.uuid or None,
        "pull_request": document.pull_request and document.pull_request.number,
        "measured_at": document.measured_at,
        "received_at": now(),
        "result_count": len(document.results),
        "details": document.model_dump(mode="json", include=_DETAILS, exclude_defaults=True)
        | {name: value for name, value in derived.items() if value},
    }
    return int(connection.execute(insert(runs).values(row).returning(runs.c.id)).scalar_one())


def _learn_about_project(connection: Connection, project: Project, document: RunDocument) -> None:
    learned = {}
    if project.default_branch is None and document.commit.branch in DEFAULT_BRANCHES:
        learned["default_branch"] = document.commit.branch
    url = document.commit.repository_url
    if project.repository_url is None and url and url.startswith(("https://", "http://")):
        learned["repository_url"] = url
    if learned:
        connection.execute(update(projects).where(projects.c.id == project.id).values(learned))


def _store_results(connection: Connection, project_id: int, gpu_id: int, run_id: int, results: list[Result]) -> None:
    cell_ids = resolve_cells(connection, project_id, results)
    not_ok = [
        (run_id, cell_id, result.status, result.message, result.tainted)
        for cell_id, result in zip(cell_ids, results, strict=True)
        if result.status != "ok"
    ]
    insert_rows(connection, outcomes, outcomes.c.keys(), not_ok)

    measured = {index: result for index, result in enumerate(results) if result.status == "ok"}
    series_ids = resolve_series(connection, gpu_id, measured, cell_ids)
    fingerprint_ids = resolve_fingerprints(connection, measured.values())
    rows = []
    for result, series_id, fingerprint_id in zip(measured.values(), series_ids, fingerprint_ids, strict=True):
        scale = parse_unit(str(result.unit)).scale
        value = (result.value or 0.0) * scale
        samples = pack_samples([sample * scale for sample in result.samples]) if result.samples else None
        work = (result.bytes_moved, result.flops)
        remarks = (result.tainted, result.message, result.sm_clock_mhz)
        rows.append((run_id, series_id, value, *work, fingerprint_id, samples, *remarks))
    insert_rows(connection, measurements, measurements.c.keys(), rows)

    vector = vector_of(list(measured.values()), series_ids, fingerprint_ids)
    connection.execute(insert(run_vectors).values(run_id=run_id, packed=pack_vector(vector)))
