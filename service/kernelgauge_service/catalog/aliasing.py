"""Makes two names one GPU model. The caller holds the project's lock."""

from __future__ import annotations

from sqlalchemy import Connection, delete, insert, select, update

from kernelgauge_service.catalog.gpus import Gpu, all_gpus, by_spelling
from kernelgauge_service.catalog.tables import gpu_aliases
from kernelgauge_service.errors import NotFoundError, RefusalError
from kernelgauge_service.projects import Project
from kernelgauge_service.series.memory import forget_series
from kernelgauge_service.series.merging import merge_series, pair_series
from kernelgauge_service.storage.tables import gpus, runs, series
from kernelgauge_service.verdicts.alerts import moving


def alias_gpu(connection: Connection, project: Project, alias: str, name: str) -> None:
    """Past and later runs under `alias` join the history of `name`.

    It cannot be undone, so both names must be exact.
    """
    by_name = by_spelling(all_gpus(connection, project))
    kept, dropped = by_name.get(name), by_name.get(alias)
    if kept is None:
        raise NotFoundError(f"No GPU in {project.name} has the exact name {name!r}.")
    if alias == kept.name:
        raise RefusalError(422, "alias: is this GPU's own name", field="alias")
    if dropped == kept:
        return
    if dropped and dropped.name != alias:
        raise RefusalError(409, f"{alias!r} is already an alias of {dropped.name!r}.", field="alias")
    if dropped:
        _join(connection, project, dropped, kept)
    connection.execute(insert(gpu_aliases).values(project_id=project.id, name=alias, gpu_id=kept.id))


def release_alias(connection: Connection, project: Project, alias: str) -> None:
    """From now on, runs under this name start a GPU model of their own."""
    named = delete(gpu_aliases).where(gpu_aliases.c.project_id == project.id, gpu_aliases.c.name == alias)
    if not connection.execute(named).rowcount:
        raise NotFoundError(f"{alias!r} is not an alias of a GPU in {project.name}.")


def _join(connection: Connection, project: Project, dropped: Gpu, kept: Gpu) -> None:
    forget_series(connection, project)
    both = (dropped.id, kept.id)
    rows = connection.execute(select(series).where(series.c.gpu_id.in_(both)))
    merged = pair_series(((row.cell_id, row.metric, row.timer), row) for row in rows)
    run_ids = connection.scalars(select(runs.c.id).where(runs.c.gpu_id.in_(both)).order_by(runs.c.id)).all()
    moving.merge_gpus(connection, project, dropped.id, kept.id, merged)
    merge_series(connection, run_ids, merged)
    for table in (series, runs, gpu_aliases):
        connection.execute(update(table).where(table.c.gpu_id == dropped.id).values(gpu_id=kept.id))
    connection.execute(delete(gpus).where(gpus.c.id == dropped.id))
