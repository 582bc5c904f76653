"""Moves stored cells to their current names, and merges the histories of cells or GPU models that become one.

The caller holds the project's lock, and wakes the analyser after committing.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Integer,
    MetaData,
    Row,
    Table,
    bindparam,
    delete,
    exists,
    insert,
    select,
    update,
)

from kernelgauge.detection.alerts import AlertCell
from kernelgauge.document.cells import Cell
from kernelgauge_service.catalog.benchmarks import parse_params
from kernelgauge_service.catalog.cell_names import CellNames
from kernelgauge_service.catalog.gpus import Gpu
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.errors import RefusalError
from kernelgauge_service.runs.analysis_queue import judge_again
from kernelgauge_service.runs.cache import invalidate_caches
from kernelgauge_service.runs.ingest import cell_digest
from kernelgauge_service.storage.bulk import chunks, insert_rows, rows_among, runs_that_may_contain
from kernelgauge_service.storage.tables import (
    alerts,
    cells,
    gpu_aliases,
    gpus,
    levels,
    measurements,
    outcomes,
    overtakes,
    run_vectors,
    runs,
    series,
)
from kernelgauge_service.storage.vectors import load_vectors, pack_vector
from kernelgauge_service.verdicts.analysis.summary import rewrite_summaries

_renumbering = Table(
    "renumbering",
    MetaData(),
    Column("dropped", Integer, primary_key=True, autoincrement=False),
    Column("kept", Integer, nullable=False),
    prefixes=["TEMPORARY"],
)


def stored_cells(connection: Connection, project: Project, *conditions: ColumnElement[bool]) -> dict[int, Cell]:
    """The project's cells that meet conditions on their table, by id, oldest first."""
    query = select(*cells.c["id", "benchmark", "params", "provider"]).where(cells.c.project_id == project.id)
    rows = connection.execute(query.where(*conditions).order_by(cells.c.id))
    return {key: Cell(benchmark, parse_params(params), provider) for key, benchmark, params, provider in rows}


def apply_names(connection: Connection, project: Project, names: CellNames) -> None:
    """Store the rules, and name every cell as a run that arrived now would. Of two that meet, the older one stays."""
    names.save(connection)
    before = stored_cells(connection, project)
    unmeasured = stored_cells(connection, project, ~exists().where(series.c.cell_id == cells.c.id))
    after = {key: names.cell(cell, "error" if key in unmeasured else "ok") for key, cell in before.items()}
    oldest: dict[Cell, int] = {}
    merged = {key: kept for key, cell in after.items() if (kept := oldest.setdefault(cell, key)) != key}
    if merged:
        _merge_cells(connection, project, merged, before, {after[key].benchmark for key in merged})
    if moved := [
        {"key": key, "benchmark": cell.benchmark, "params": json.dumps(cell.params), "provider": cell.provider}
        | {"digest": cell_digest(cell.params, cell.provider)}
        for cell, key in oldest.items()
        if cell != before[key]
    ]:
        connection.execute(update(cells).where(cells.c.id == bindparam("key")), moved)
    rewrite_summaries(connection, project, {cell.benchmark for key, cell in after.items() if cell != before[key]})
    invalidate_caches(connection, project)
    judge_again(connection, project)


def _merge_cells(
    connection: Connection,
    project: Project,
    merged_cells: Mapping[int, int],
    named: Mapping[int, Cell],
    benchmarks: Collection[str],
) -> None:
    """Merge cells of these benchmarks into others. `merged_cells` gives the id that replaces each dropped one."""
    involved = sorted({*merged_cells, *merged_cells.values()})
    rows = rows_among(connection, select(series), series.c.cell_id, involved)
    merged = _pair_series(((merged_cells.get(r.cell_id, r.cell_id), r.gpu_id, r.metric, r.timer), r) for r in rows)

    run_ids = connection.scalars(select(runs.c.id).where(runs.c.project_id == project.id)).all()
    touched = runs_that_may_contain(connection, run_ids, measurements.c.series_id, [row.id for row in rows])
    touched |= runs_that_may_contain(connection, run_ids, outcomes.c.cell_id, involved)
    _refuse_run_with_both(connection, touched, rows, merged_cells, named)

    for some in chunks(benchmarks):
        _replace_ids(
            connection, (alerts.c.project_id == project.id) & alerts.c.benchmark.in_(some), merged, merged_cells
        )
    _merge_series(connection, touched, merged)
    _renumber(connection, touched, outcomes.c.cell_id, merged_cells)
    move = update(series).where(series.c.cell_id == bindparam("dropped")).values(cell_id=bindparam("kept"))
    connection.execute(move, [{"dropped": dropped, "kept": kept} for dropped, kept in merged_cells.items()])
    for chunk in chunks(merged_cells):
        connection.execute(delete(cells).where(cells.c.id.in_(chunk)))


def _refuse_run_with_both(
    connection: Connection,
    run_ids: Collection[int],
    rows: Sequence[Row[Any]],
    merged_cells: Mapping[int, int],
    named: Mapping[int, Cell],
) -> None:
    """Refuse to merge two cells that one run has, which shows that they are different things."""
    series_ids, cell_ids = np.array([row.id for row in rows]), np.array([row.cell_id for row in rows])
    for run_id in sorted(run_ids):
        measured = np.isin(series_ids, load_vectors(connection, [run_id])[run_id].series_ids)
        present = {*cell_ids[measured].tolist()}
        present.update(connection.scalars(select(outcomes.c.cell_id).where(outcomes.c.run_id == run_id)))
        first: dict[int, int] = {}
        for key in sorted(present):
            if (other := first.setdefault(merged_cells.get(key, key), key)) != key:
                run = connection.scalar(select(runs.c.document_id).where(runs.c.id == run_id))
                both = f"{named[other]} and {named[key]}"
                raise RefusalError(409, f"The run {run!r} has one cell under both {both}, so they are not one.")


def merge_gpus(connection: Connection, project: Project, dropped: Gpu, kept: Gpu) -> None:
    invalidate_caches(connection, project)
    both = (dropped.id, kept.id)
    rows = connection.execute(select(series).where(series.c.gpu_id.in_(both)))
    merged = _pair_series(((row.cell_id, row.metric, row.timer), row) for row in rows)
    run_ids = connection.scalars(select(runs.c.id).where(runs.c.gpu_id.in_(both)).order_by(runs.c.id)).all()
    _move_alerts_to_gpu(connection, project, dropped.id, kept.id, merged)
    _merge_series(connection, run_ids, merged)
    for table in (series, runs, gpu_aliases):
        connection.execute(update(table).where(table.c.gpu_id == dropped.id).values(gpu_id=kept.id))
    connection.execute(delete(gpus).where(gpus.c.id == dropped.id))


def _pair_series(keyed: Iterable[tuple[Hashable, Row[Any]]]) -> dict[int, int]:
    """Map each series to drop to the one to keep. Of those with equal keys the oldest stays, so links to it last."""
    oldest: dict[Hashable, Row[Any]] = {}
    merged = {}
    for key, row in sorted(keyed, key=lambda pair: pair[1].id):
        kept = oldest.setdefault(key, row)
        if (kept.unit, kept.better) != (row.unit, row.better):
            kinds = " and ".join(f"{one.unit} ({one.better} is better)" for one in (kept, row))
            raise RefusalError(409, f"The two cannot share a history: one cell's {row.metric} is in {kinds}.")
        if kept.id != row.id:
            merged[row.id] = kept.id
    return merged


def _merge_series(connection: Connection, run_ids: Collection[int], merged: Mapping[int, int]) -> None:
    """Move the dropped series' measurements to the kept ones, and delete them. No run may have both of a pair."""
    dropped = np.array(sorted(merged), np.int32)
    kept = np.array([merged[series_id] for series_id in dropped.tolist()], np.int32)
    for run_id in _renumber(connection, run_ids, measurements.c.series_id, merged):
        vector = load_vectors(connection, [run_id])[run_id]
        ids, moved = vector.series_ids.copy(), np.isin(vector.series_ids, dropped)
        ids[moved] = kept[dropped.searchsorted(ids[moved])]
        packed = pack_vector(replace(vector, series_ids=ids))
        connection.execute(update(run_vectors).where(run_vectors.c.run_id == run_id).values(packed=packed))
    _keep_overtakes(connection, merged)
    for chunk in chunks(merged):
        connection.execute(delete(series).where(series.c.id.in_(chunk)))


def _keep_overtakes(connection: Connection, merged: Mapping[int, int]) -> None:
    """Copy the dropped series' lost races to the kept ones, or the team would be told of them again."""
    sides = overtakes.c["series_id", "rival_series_id"]
    rows = [
        row for side in sides for row in rows_among(connection, select(overtakes), side, {*merged, *merged.values()})
    ]
    known = {(row.series_id, row.rival_series_id) for row in rows}
    for row in rows:
        own, rival = race = tuple(merged.get(key, key) for key in (row.series_id, row.rival_series_id))
        if race not in known:
            known.add((own, rival))
            connection.execute(insert(overtakes).values({**row._mapping, "series_id": own, "rival_series_id": rival}))


def _renumber(
    connection: Connection, run_ids: Collection[int], key: Column[int], new_ids: Mapping[int, int]
) -> set[int]:
    """Replace ids in a table of runs' results, and return the runs that may have changed."""
    containing = runs_that_may_contain(connection, run_ids, key, list(new_ids))
    if containing:
        _renumbering.create(connection)
        insert_rows(connection, _renumbering, ("dropped", "kept"), list(new_ids.items()))
        change = update(key.table).where(key == _renumbering.c.dropped).values({key: _renumbering.c.kept})
        for run_id in containing:
            connection.execute(change.where(key.table.c.run_id == run_id))
        _renumbering.drop(connection)
    return containing


def _move_alerts_to_gpu(
    connection: Connection, project: Project, old_gpu_id: int, kept_gpu_id: int, merged_series: Mapping[int, int]
) -> None:
    _replace_ids(connection, alerts.c.gpu_id.in_((old_gpu_id, kept_gpu_id)), merged_series, {})
    connection.execute(update(alerts).where(alerts.c.gpu_id == old_gpu_id).values(gpu_id=kept_gpu_id))
    connection.execute(delete(levels).where(levels.c.gpu_id == old_gpu_id))
    judge_again(connection, project, runs.c.gpu_id.in_((old_gpu_id, kept_gpu_id)))


def _replace_ids(
    connection: Connection, which: ColumnElement[bool], series_ids: Mapping[int, int], cell_ids: Mapping[int, int]
) -> None:
    def moved(cell: AlertCell) -> AlertCell:
        series_id = cell.series_id and series_ids.get(cell.series_id, cell.series_id)
        return cell._replace(cell_id=cell_ids.get(cell.cell_id, cell.cell_id), series_id=series_id)

    for alert_id, *stored in connection.execute(select(*alerts.c["id", "cells", "triaged_cells"]).where(which)).all():
        cells, seen = ([moved(AlertCell(*fields)) for fields in one or ()] for one in stored)
        row = {"cells": cells, "triaged_cells": seen, "series_id": cells[0].series_id}
        connection.execute(update(alerts).where(alerts.c.id == alert_id).values(row))
