"""Finds what an alert's commits did on the project's other GPU models."""

from __future__ import annotations

import statistics

from pydantic import BaseModel, Field
from sqlalchemy import Connection, func, select

from kernelgauge.detection.alerts import AlertCell
from kernelgauge_service.catalog.gpus import all_gpus
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.runs.history import Branch, PlacedRun, window_runs
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import alerts, measurements, series
from kernelgauge_service.verdicts.alerts.listing import Alert, load_cells

_FARTHEST = 3  # measured commits on either side; a value from further off would bring other commits' changes with it


class OtherGpu(BaseModel):
    gpu: str
    change: float | None = Field(description="Of the worst cell over the same commits. Null if not measured there.")
    alert: str | None = Field(description="The id of the alert for this change there.")


def on_other_gpus(
    connection: Connection, project: Project, alert: Alert, worst: AlertCell, branch: Branch
) -> list[OtherGpu]:
    """For each other GPU model, the change of the alert's worst cell over the same commits, and its alert there."""
    base, commit = (branch.position_of_sha.get(sha, -1) for sha in (alert.base_commit, alert.commit))
    twins = _twin_series(connection, worst)
    found = []
    for gpu in all_gpus(connection, project):
        history = branch.history(gpu.id)
        if gpu.name == alert.gpu or not history or min(base, commit) < 0:
            continue
        twin_alert, change = _twin_alert(connection, alert, gpu.id, branch, base, commit), None
        if gpu.id in twins and not (worst.failure and twin_alert):  # a cell that failed there too has no change
            cells = load_cells(connection, twin_alert) if twin_alert else []
            change = next((cell.change for cell in cells if cell.series_id == twins[gpu.id]), None)
            change = change or _measured_change(connection, twins[gpu.id], history, base, commit)
        found.append(OtherGpu(gpu=gpu.name, change=change, alert=twin_alert))
    return found


def _twin_series(connection: Connection, cell: AlertCell) -> dict[int, int]:
    """The series of the same cell, metric and timer, by GPU id. For a failure, it is the cell's first series."""
    if cell.series_id is None:
        first = select(series.c.gpu_id, func.min(series.c.id)).where(series.c.cell_id == cell.cell_id)
        return {row[0]: row[1] for row in connection.execute(first.group_by(series.c.gpu_id))}
    own = series.alias()
    same = (own.c[name] == series.c[name] for name in ("cell_id", "metric", "timer"))
    query = select(series.c.gpu_id, series.c.id).where(own.c.id == cell.series_id, *same)
    return {row[0]: row[1] for row in connection.execute(query)}


def _twin_alert(
    connection: Connection, alert: Alert, gpu_id: int, branch: Branch, base: int, commit: int
) -> str | None:
    """The first alert of the same benchmark and kind whose range shares a commit with this one's."""
    alike = (alerts.c[name] == getattr(alert, name) for name in ("branch", "benchmark", "kind"))
    query = select(*alerts.c["id", "base_commit_id", "commit_id"])
    rows = connection.execute(query.where(alerts.c.gpu_id == gpu_id, alerts.c.status != "dismissed", *alike))
    positions = branch.position_of_id
    ranges = sorted((positions.get(row.commit_id, -1), positions.get(row.base_commit_id, -1), row.id) for row in rows)
    return next((alert_id for end, start, alert_id in ranges if max(start, base) < min(end, commit)), None)


def _measured_change(
    connection: Connection, series_id: int, history: list[PlacedRun], base: int, commit: int
) -> float | None:
    ahead = sorted({position for position, _ in history if position >= commit})[:_FARTHEST]
    before = _first_value(connection, series_id, window_runs(history, _FARTHEST, base)[::-1])
    after = _first_value(connection, series_id, [placed for placed in history if placed.position in ahead])
    return after / before - 1 if before and after is not None else None


def _first_value(connection: Connection, series_id: int, rows: list[PlacedRun]) -> float | None:
    """The median over the repeats of the first commit in `rows` that measured the series."""
    query = select(measurements.c.run_id, measurements.c.value).where(
        measurements.c.series_id == series_id, measurements.c.tainted.is_(None)
    )
    values: dict[int, float] = dict(rows_among(connection, query, measurements.c.run_id, (run.id for _, run in rows)))
    measured = [(position, values[run.id]) for position, run in rows if run.id in values]
    return statistics.median(v for position, v in measured if position == measured[0][0]) if measured else None
