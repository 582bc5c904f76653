"""Renames a benchmark, with its history. The caller holds the project's lock."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection, Row, bindparam, delete, insert, select, update

from kernelgauge_service.benchmarks.names import existing_name, has_cells, renames
from kernelgauge_service.benchmarks.tables import former_names
from kernelgauge_service.errors import NotFoundError, RefusalError
from kernelgauge_service.projects import Project
from kernelgauge_service.runs.probing import runs_that_may_hold
from kernelgauge_service.series.memory import forget_series
from kernelgauge_service.series.merging import merge_series, pair_series, renumber
from kernelgauge_service.storage.bulk import chunks
from kernelgauge_service.storage.tables import cells, measurements, outcomes, runs, series
from kernelgauge_service.storage.vectors import load_vectors
from kernelgauge_service.verdicts.alerts import moving


def rename_benchmark(connection: Connection, project: Project, old: str, new: str) -> None:
    """Runs that already use `new` join the history, and so will later ones that use `old`."""
    if old == new:
        raise RefusalError(422, "new: must differ from old", field="new")
    current, taken_by = existing_name(connection, project, old), renames(connection, project.id).get(new)
    if current == new:
        return
    if current != old:
        raise RefusalError(409, f"{old!r} has already been renamed to {current!r}.", field="old")
    if taken_by not in (None, old):
        raise RefusalError(409, f"{new!r} is a former name of {taken_by!r}; release it first.", field="new")

    forget_series(connection, project)
    if has_cells(connection, project, new):
        _join(connection, project, old, new)
    else:
        moving.rename_benchmark(connection, project, old, new, {}, {})
    connection.execute(
        update(cells).where(cells.c.project_id == project.id, cells.c.benchmark == old).values(benchmark=new)
    )
    of_project = former_names.c.project_id == project.id
    connection.execute(delete(former_names).where(of_project, former_names.c.name == new))
    connection.execute(update(former_names).where(of_project, former_names.c.benchmark == old).values(benchmark=new))
    connection.execute(insert(former_names).values(project_id=project.id, name=old, benchmark=new))


def release_name(connection: Connection, project: Project, name: str) -> None:
    """From now on, runs under this former name start a benchmark of their own."""
    named = delete(former_names).where(former_names.c.project_id == project.id, former_names.c.name == name)
    if not connection.execute(named).rowcount:
        raise NotFoundError(f"{name!r} is not a former name of a benchmark in {project.name}.")


def _join(connection: Connection, project: Project, old: str, new: str) -> None:
    of_either = (cells.c.project_id == project.id, cells.c.benchmark.in_((old, new)))
    first: dict[bytes, int] = {}
    found = connection.execute(select(cells.c.id, cells.c.digest).where(*of_either).order_by(cells.c.id)).all()
    merged_cells = {key: kept for key, digest in found if (kept := first.setdefault(digest, key)) != key}
    rows = connection.execute(select(series).join(cells).where(*of_either)).all()
    merged = pair_series(((merged_cells.get(r.cell_id, r.cell_id), r.gpu_id, r.metric, r.timer), r) for r in rows)

    run_ids = connection.scalars(select(runs.c.id).where(runs.c.project_id == project.id)).all()
    touched = runs_that_may_hold(connection, run_ids, measurements.c.series_id, [row.id for row in rows])
    touched |= runs_that_may_hold(connection, run_ids, outcomes.c.cell_id, [key for key, _ in found])
    if clash := _run_with_both(connection, touched, rows, merged_cells):
        raise RefusalError(409, f"The run {clash!r} has one cell under both {old!r} and {new!r}, so they are not one.")

    moving.rename_benchmark(connection, project, old, new, merged, merged_cells)
    merge_series(connection, touched, merged)
    renumber(connection, touched, outcomes.c.cell_id, merged_cells)
    moves = [{"dropped": dropped, "kept": kept} for dropped, kept in merged_cells.items()]
    if moves:
        move = update(series).where(series.c.cell_id == bindparam("dropped")).values(cell_id=bindparam("kept"))
        connection.execute(move, moves)
    for chunk in chunks(merged_cells):
        connection.execute(delete(cells).where(cells.c.id.in_(chunk)))


def _run_with_both(
    connection: Connection, run_ids: Collection[int], rows: Sequence[Row[Any]], merged_cells: Mapping[int, int]
) -> str | None:
    series_ids, cell_ids = np.array([row.id for row in rows]), np.array([row.cell_id for row in rows])
    for run_id in sorted(run_ids) if merged_cells else ():
        measured = np.isin(series_ids, load_vectors(connection, [run_id])[run_id].series_ids)
        present = {*cell_ids[measured].tolist()}
        present.update(connection.scalars(select(outcomes.c.cell_id).where(outcomes.c.run_id == run_id)))
        if any(merged_cells.get(cell_id) in present for cell_id in present):
            return str(connection.scalar(select(runs.c.document_id).where(runs.c.id == run_id)))
    return None
