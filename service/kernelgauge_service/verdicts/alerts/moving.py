"""Keeps alerts and settings with a benchmark that is renamed, or a GPU model that is merged into another.

The caller holds the project's lock, calls these before it deletes the old rows, and wakes the analyser afterwards.
"""

from __future__ import annotations

from collections.abc import Mapping

from sqlalchemy import ColumnElement, Connection, delete, select, update

from kernelgauge.detection.alerts import AlertCell
from kernelgauge_service.projects import Project, get_project
from kernelgauge_service.settings.model import Rules
from kernelgauge_service.storage.tables import projects, runs
from kernelgauge_service.verdicts.alerts.tables import alerts
from kernelgauge_service.verdicts.analysis.queue import judge_again
from kernelgauge_service.verdicts.analysis.tables import levels


def rename_benchmark(
    connection: Connection,
    project: Project,
    old: str,
    new: str,
    merged_series: Mapping[int, int],
    merged_cells: Mapping[int, int],
) -> None:
    """The mappings give, for an id that ceases to exist, the id that takes its place."""
    of_either = (alerts.c.project_id == project.id) & alerts.c.benchmark.in_((old, new))
    _replace_ids(connection, of_either, merged_series, merged_cells)
    connection.execute(update(alerts).where(of_either).values(benchmark=new))

    rules = Rules.of(get_project(connection, project.name))
    if own := rules.benchmarks.pop(old, None):
        rules.benchmarks.setdefault(new, own)
        connection.execute(update(projects).where(projects.c.id == project.id).values(settings=rules.stored()))
    judge_again(connection, project)


def merge_gpus(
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
