"""Finds or creates the rows that results refer to: GPU, cells, series and fingerprints."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, insert, select, update

from kernelgauge.cells import params_key
from kernelgauge.document import Result
from kernelgauge.errors import DocumentError
from kernelgauge.units import BYTES, parse_unit
from kernelgauge_service.benchmarks.names import renames
from kernelgauge_service.catalog.tables import gpu_aliases
from kernelgauge_service.storage.bulk import insert_rows, rows_among
from kernelgauge_service.storage.database import hold_lock
from kernelgauge_service.storage.tables import cells, fingerprints, gpus, series


class _SeriesKey(NamedTuple):
    cell_id: int
    metric: str | None
    timer: str


def resolve_gpu(connection: Connection, project_id: int, name: str) -> int:
    found = connection.scalar(select(gpus.c.id).where(gpus.c.project_id == project_id, gpus.c.name == name))
    aliased = select(gpu_aliases.c.gpu_id).where(gpu_aliases.c.project_id == project_id, gpu_aliases.c.name == name)
    created = insert(gpus).values(project_id=project_id, name=name).returning(gpus.c.id)
    return int(found or connection.scalar(aliased) or connection.execute(created).scalar_one())


def resolve_cells(connection: Connection, project_id: int, results: Sequence[Result]) -> list[int]:
    """Each result's cell id."""
    renamed = renames(connection, project_id)
    keys = [(renamed.get(r.benchmark, r.benchmark), _digest(f"{params_key(r.params)}\0{r.provider}")) for r in results]
    if renamed:
        _check_one_name_a_cell(results, keys)
    ids = _load_cells(connection, project_id, {benchmark for benchmark, _ in keys})
    new = {key: result for key, result in zip(keys, results, strict=True) if key not in ids}
    rows = [(project_id, *key, json.dumps(result.params), result.provider) for key, result in new.items()]
    insert_rows(connection, cells, ("project_id", "benchmark", "digest", "params", "provider"), rows)
    ids |= _load_cells(connection, project_id, {benchmark for benchmark, _ in new})
    return [ids[key] for key in keys]


def resolve_series(
    connection: Connection, gpu_id: int, measured: dict[int, Result], cell_ids: Sequence[int]
) -> list[int]:
    """The series id of each `ok` result; `measured` is keyed by the result's place in the document."""
    keys = [_SeriesKey(cell_ids[index], result.metric, result.timer) for index, result in measured.items()]
    kinds = [(parse_unit(str(result.unit)).stored, result.better) for result in measured.values()]
    stored = _load_series(connection, gpu_id)
    rows = [(gpu_id, *key, *kind) for key, kind in zip(keys, kinds, strict=True) if key not in stored]
    if rows:
        insert_rows(connection, series, ("gpu_id", *_SeriesKey._fields, "unit", "better"), rows)
        stored = _load_series(connection, gpu_id)
    for (index, result), key, (unit, better) in zip(measured.items(), keys, kinds, strict=True):
        _, stored_unit, stored_better = stored[key]
        if unit != stored_unit:
            problem = f"{result.unit!r} does not convert to {stored_unit!r}, the unit of this cell's {result.metric}"
            raise DocumentError(f"results[{index}].unit", problem)
        if better != stored_better and unit == BYTES.unit and better == result.direction_by_name == "higher":
            # Its name bears the run out, so the series keeps its history and is put right.
            connection.execute(update(series).where(series.c.id == stored[key][0]).values(better=better))
        elif better != stored_better:
            problem = f"is {better!r}, but this cell's {result.metric} has been {stored_better!r} so far"
            raise DocumentError(f"results[{index}].better", problem)
    return [stored[key][0] for key in keys]


def resolve_fingerprints(connection: Connection, results: Collection[Result]) -> list[int | None]:
    """Each result's fingerprint id. Equal fingerprints share one."""
    texts = _fingerprint_texts(results)
    digests = {text: _digest(text) for text in texts if text}
    ids = _load_fingerprints(connection, digests.values())
    if len(ids) < len(digests):
        hold_lock(connection, "fingerprints")  # they are shared between projects
        ids = _load_fingerprints(connection, digests.values())
        rows = [(digest, text) for text, digest in digests.items() if digest not in ids]
        insert_rows(connection, fingerprints, ("digest", "content"), rows)
        ids |= _load_fingerprints(connection, [digest for digest, _ in rows])
    return [ids[digests[text]] if text else None for text in texts]


def find_fingerprints(connection: Connection, results: Collection[Result]) -> list[int | None]:
    """As `resolve_fingerprints`, but one that is not stored has no id."""
    digests = [_digest(text or "") for text in _fingerprint_texts(results)]
    ids = _load_fingerprints(connection, set(digests))
    return [ids.get(digest) for digest in digests]


def _fingerprint_texts(results: Collection[Result]) -> list[str | None]:
    return [one.fingerprint.model_dump_json(exclude_none=True) if one.fingerprint else None for one in results]


def _check_one_name_a_cell(results: Sequence[Result], keys: Sequence[tuple[str, bytes]]) -> None:
    spelled: dict[tuple[str, bytes], str] = {}
    for index, (key, result) in enumerate(zip(keys, results, strict=True)):
        if (other := spelled.setdefault(key, result.benchmark)) != result.benchmark:
            problem = f"{result.benchmark!r} and {other!r} are one benchmark since a rename, and both have this cell"
            raise DocumentError(f"results[{index}].benchmark", problem)


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:16]


def _load_cells(connection: Connection, project_id: int, benchmarks: set[str]) -> dict[tuple[str, bytes], int]:
    query = select(cells.c.benchmark, cells.c.digest, cells.c.id).where(cells.c.project_id == project_id)
    return {
        (benchmark, digest): cell_id
        for benchmark, digest, cell_id in rows_among(connection, query, cells.c.benchmark, benchmarks)
    }


def _load_series(connection: Connection, gpu_id: int) -> dict[tuple[object, ...], tuple[int, str, str]]:
    query = select(*series.c["cell_id", "metric", "timer", "id", "unit", "better"]).where(series.c.gpu_id == gpu_id)
    return {row[:3]: row[3:] for row in connection.execute(query).all()}


def _load_fingerprints(connection: Connection, digests: Collection[bytes]) -> dict[bytes, int]:
    query = select(fingerprints.c.digest, fingerprints.c.id)
    return dict(rows_among(connection, query, fingerprints.c.digest, digests))
