"""Stores a validated run document in one transaction, and creates the cells and series that it is the first to have."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection, bindparam, insert, select, update

from kernelgauge.compare.documents import timer_revisions, vector_of
from kernelgauge.document.cells import Params, params_identity, params_key
from kernelgauge.document.schema import DEFAULT_BRANCHES, Fingerprint, Result, RunDocument
from kernelgauge.document.units import BYTES, parse_unit
from kernelgauge.errors import DocumentError
from kernelgauge_service.catalog.audit import Actor
from kernelgauge_service.catalog.cell_names import CellNames
from kernelgauge_service.catalog.commits import store_commit, store_tags
from kernelgauge_service.catalog.projects import Project, ensure_project, find_project, project_transaction
from kernelgauge_service.errors import RefusalError
from kernelgauge_service.runs.analysis_queue import queue_analysis
from kernelgauge_service.storage.bulk import insert_rows, rows_among
from kernelgauge_service.storage.database import Database, hold_lock
from kernelgauge_service.storage.tables import (
    cells,
    fingerprints,
    gpu_aliases,
    gpus,
    measurements,
    now,
    outcomes,
    projects,
    run_vectors,
    runs,
    series,
)
from kernelgauge_service.storage.vectors import pack_fingerprint, pack_samples, pack_shares, pack_vector

_DETAILS = {
    "device",
    "environment",
    "local_builds",
    "check_revision",
    "conditions",
    "pull_request",
    "pair",
    "shard",
    "origin",
}

# Building a statement takes longer than running it, so those that every run needs are built once.
_PROJECT_ID = bindparam("project_id", type_=projects.c.id.type)
_SAME_ID = select(*runs.c["id", "content_hash"]).where(
    runs.c.project_id == _PROJECT_ID, runs.c.document_id == bindparam("document_id")
)
_GPU_OF_NAME = select(gpus.c.id).where(gpus.c.project_id == _PROJECT_ID, gpus.c.name == bindparam("name"))
_CELLS = select(*cells.c["benchmark", "digest", "id"]).where(cells.c.project_id == _PROJECT_ID)
_SERIES = select(*series.c["cell_id", "metric", "timer", "id", "unit", "better"]).where(
    series.c.gpu_id == bindparam("gpu_id")
)
_FINGERPRINTS = select(*fingerprints.c["digest", "id"])
_NEW_RUN = insert(runs).returning(runs.c.id)
_NEW_VECTOR = insert(run_vectors)


@dataclass(frozen=True)
class StoredRun:
    run_id: int
    is_new: bool
    created_project: bool = False


def store_run(
    database: Database,
    project_name: str,
    document: RunDocument,
    content_hash: str,
    by: Actor | None = None,
    *,
    held: bool = False,
) -> StoredRun:
    """Store a run in a transaction of its own. A project's first run creates the project."""
    with project_transaction(database, project_name) as connection:
        is_new = not find_project(connection, project_name)
        project = ensure_project(connection, project_name, by)
        return replace(insert_run(connection, project, document, content_hash, held=held), created_project=is_new)


def insert_run(
    connection: Connection, project: Project, document: RunDocument, content_hash: str, *, held: bool = False
) -> StoredRun:
    """Insert a run, unless it is stored already, and queue its analysis. The caller holds the project's lock."""
    if (run_id := _find_duplicate(connection, project, document, content_hash)) is not None:
        return StoredRun(run_id, is_new=False)
    gpu_id = _resolve_gpu(connection, project.id, document.device.model)
    run_id = _store_header(connection, project, gpu_id, document, content_hash)
    results = CellNames(connection, project.id).of_run(connection, document)
    _store_results(connection, project.id, gpu_id, run_id, results)
    if held:
        connection.execute(update(runs).where(runs.c.id == run_id).values(held=True))
    else:
        queue_analysis(connection, [run_id])
    return StoredRun(run_id, is_new=True)


def _find_duplicate(connection: Connection, project: Project, document: RunDocument, content_hash: str) -> int | None:
    """The id of this very run, if it was sent before. Other content under the same document id is refused."""
    earlier = connection.execute(_SAME_ID, {"project_id": project.id, "document_id": document.id}).first()
    if earlier and earlier.content_hash != content_hash:
        problem = f"The run {document.id!r} is already stored, with other content."
        raise RefusalError(409, problem, code="run_conflict", field="id")
    return earlier.id if earlier else None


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
    return int(connection.execute(_NEW_RUN, row).scalar_one())


def _learn_about_project(connection: Connection, project: Project, document: RunDocument) -> None:
    """Take the default branch and the repository's URL from a history run, if the project has none yet."""
    learned = {}
    if project.default_branch is None and document.commit.branch in DEFAULT_BRANCHES:
        learned["default_branch"] = document.commit.branch
    url = document.commit.repository_url
    if project.repository_url is None and url and url.startswith(("https://", "http://")):
        learned["repository_url"] = url
    if learned:
        connection.execute(update(projects).where(projects.c.id == project.id).values(learned))


def _store_results(connection: Connection, project_id: int, gpu_id: int, run_id: int, results: list[Result]) -> None:
    cell_ids = _resolve_cells(connection, project_id, results)
    not_ok = [
        (run_id, cell_id, result.status, result.message, result.tainted)
        for cell_id, result in zip(cell_ids, results, strict=True)
        if result.status != "ok"
    ]
    insert_rows(connection, outcomes, outcomes.c.keys(), not_ok)

    measured = {index: result for index, result in enumerate(results) if result.status == "ok"}
    series_ids = _resolve_series(connection, gpu_id, measured, cell_ids)
    fingerprint_ids = _resolve_fingerprints(connection, measured.values())
    rows = []
    for result, series_id, fingerprint_id in zip(measured.values(), series_ids, fingerprint_ids, strict=True):
        scale = parse_unit(str(result.unit)).scale
        value = (result.value or 0.0) * scale
        samples = pack_samples([sample * scale for sample in result.samples]) if result.samples else None
        work = (result.bytes_moved, result.flops)
        remarks = (result.tainted, result.message, result.sm_clock_mhz)
        rows.append(
            (run_id, series_id, value, *work, fingerprint_id, samples, *remarks, pack_shares(result.kernel_shares))
        )
    insert_rows(connection, measurements, measurements.c.keys(), rows)

    vector = vector_of(list(measured.values()), series_ids, fingerprint_ids)
    connection.execute(_NEW_VECTOR, {"run_id": run_id, "packed": pack_vector(vector)})


def _resolve_gpu(connection: Connection, project_id: int, name: str) -> int:
    if found := connection.scalar(_GPU_OF_NAME, {"project_id": project_id, "name": name}):
        return int(found)
    aliased = select(gpu_aliases.c.gpu_id).where(gpu_aliases.c.project_id == project_id, gpu_aliases.c.name == name)
    created = insert(gpus).values(project_id=project_id, name=name).returning(gpus.c.id)
    return int(connection.scalar(aliased) or connection.execute(created).scalar_one())


def _resolve_cells(connection: Connection, project_id: int, results: Sequence[Result]) -> list[int]:
    """Find or create each result's cell, and return their ids."""
    digests: dict[object, bytes] = {}  # a cell's metrics share one, and so do benchmarks with one matrix
    keys = []
    for result in results:
        if (alike := (params_identity(result.params), result.provider)) not in digests:
            digests[alike] = cell_digest(result.params, result.provider)
        keys.append((result.benchmark, digests[alike]))
    ids = _load_cells(connection, project_id, {benchmark for benchmark, _ in keys})
    new = {key: result for key, result in zip(keys, results, strict=True) if key not in ids}
    rows = [(project_id, *key, json.dumps(result.params), result.provider) for key, result in new.items()]
    insert_rows(connection, cells, ("project_id", "benchmark", "digest", "params", "provider"), rows)
    ids |= _load_cells(connection, project_id, {benchmark for benchmark, _ in new})
    return [ids[key] for key in keys]


def _resolve_series(
    connection: Connection, gpu_id: int, measured: dict[int, Result], cell_ids: Sequence[int]
) -> list[int]:
    """Find or create each `ok` result's series, and return their ids. `measured` is keyed by index in `results`."""
    keys = [(cell_ids[index], result.metric, result.timer) for index, result in measured.items()]
    kinds = [(parse_unit(str(result.unit)).stored, result.better) for result in measured.values()]
    stored = _load_series(connection, gpu_id)
    rows = [(gpu_id, *key, *kind) for key, kind in zip(keys, kinds, strict=True) if key not in stored]
    if rows:
        insert_rows(connection, series, ("gpu_id", "cell_id", "metric", "timer", "unit", "better"), rows)
        stored = _load_series(connection, gpu_id)
    for (index, result), key, (unit, better) in zip(measured.items(), keys, kinds, strict=True):
        _, stored_unit, stored_better = stored[key]
        if unit != stored_unit:
            problem = f"{result.unit!r} does not convert to {stored_unit!r}, the unit of this cell's {result.metric}"
            raise DocumentError(f"results[{index}].unit", problem)
        if better != stored_better and unit == BYTES.unit and better == result.direction_by_name == "higher":
            # The metric's name agrees with this run, so the series is corrected and keeps its history.
            connection.execute(update(series).where(series.c.id == stored[key][0]).values(better=better))
        elif better != stored_better:
            problem = f"is {better!r}, but this cell's {result.metric} has been {stored_better!r} so far"
            raise DocumentError(f"results[{index}].better", problem)
    return [stored[key][0] for key in keys]


def _resolve_fingerprints(connection: Connection, results: Collection[Result]) -> list[int | None]:
    """Find or create each result's fingerprint, and return their ids. Equal fingerprints share one."""
    digests = _fingerprint_digests(results)
    distinct = {digest: one.fingerprint for digest, one in zip(digests, results, strict=True) if one.fingerprint}
    ids = _load_fingerprints(connection, distinct)
    if new := [digest for digest in distinct if digest not in ids]:
        hold_lock(connection, "fingerprints")  # they are shared between projects
        ids |= _load_fingerprints(connection, new)
        rows = [(digest, pack_fingerprint(_as_json(distinct[digest]).decode())) for digest in new if digest not in ids]
        insert_rows(connection, fingerprints, ("digest", "packed"), rows)
        ids |= _load_fingerprints(connection, new)
    return [ids[digest] if digest else None for digest in digests]


def find_fingerprints(connection: Connection, results: Collection[Result]) -> list[int | None]:
    """The id of each result's fingerprint, or None where it is not stored."""
    digests = _fingerprint_digests(results)
    ids = _load_fingerprints(connection, set(digests))
    return [ids.get(digest) for digest in digests]


def _fingerprint_digests(results: Collection[Result]) -> list[bytes]:
    """Empty for a result that has none."""
    return [_digest(_as_json(one.fingerprint)) if one.fingerprint else b"" for one in results]


def _as_json(fingerprint: Fingerprint) -> bytes:
    return Fingerprint.__pydantic_serializer__.to_json(fingerprint, exclude_none=True)


def cell_digest(params: Params, provider: str) -> bytes:
    """What tells a cell from the others of its benchmark."""
    return _digest(f"{params_key(params)}\0{provider}".encode())


def _digest(text: bytes) -> bytes:
    return hashlib.sha256(text).digest()[:16]


def _load_cells(connection: Connection, project_id: int, benchmarks: set[str]) -> dict[tuple[str, bytes], int]:
    rows = rows_among(connection, _CELLS, cells.c.benchmark, benchmarks, project_id=project_id)
    return {(benchmark, digest): cell_id for benchmark, digest, cell_id in rows}


def _load_series(connection: Connection, gpu_id: int) -> dict[tuple[object, ...], tuple[int, str, str]]:
    return {row[:3]: row[3:] for row in connection.execute(_SERIES, {"gpu_id": gpu_id}).all()}


def _load_fingerprints(connection: Connection, digests: Collection[bytes]) -> dict[bytes, int]:
    return dict(rows_among(connection, _FINGERPRINTS, fingerprints.c.digest, digests))
