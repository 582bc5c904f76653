"""What one series did in the alerts that include it."""

from __future__ import annotations

from typing import NamedTuple

from sqlalchemy import Connection, select

from kernelgauge.detection.alerts import AlertCell
from kernelgauge_service.history.branches import Branch, BranchCommit
from kernelgauge_service.projects import Project
from kernelgauge_service.storage.tables import cells, series
from kernelgauge_service.verdicts.alerts.cells import load_cells
from kernelgauge_service.verdicts.alerts.listing import AlertFilter, describe_alerts, find_marks
from kernelgauge_service.verdicts.alerts.models import Alert


class Move(NamedTuple):
    """A cell may go against its alert's direction, and come back before the other cells do."""

    alert: Alert
    cell: AlertCell
    position: int  # -1 if the alert's commit has left the branch
    back_at: BranchCommit | None


def moves_of_series(connection: Connection, project: Project, series_id: int, branch: Branch) -> list[Move]:
    """Where the series moved or its cell failed, dismissed alerts aside. Newest first."""
    query = select(series.c.gpu_id, series.c.cell_id, cells.c.benchmark).join_from(series, cells)
    gpu_id, cell_id, benchmark = connection.execute(query.where(series.c.id == series_id)).one()
    own = {
        mark: cell
        for mark in find_marks(connection, project, AlertFilter(benchmark=benchmark, branch=branch.name))
        if mark.gpu_id == gpu_id
        for cell in load_cells(connection, mark.id)
        if cell.cell_id == cell_id and cell.series_id in (None, series_id)
    }
    moves = [
        Move(alert, cell, branch.position_of_sha.get(alert.commit, -1), _back_at(branch, alert, cell))
        for alert, cell in zip(describe_alerts(connection, list(own), {branch.name: branch}), own.values(), strict=True)
    ]
    return sorted(moves, key=lambda move: -move.position)


def _back_at(branch: Branch, alert: Alert, cell: AlertCell) -> BranchCommit | None:
    position = branch.position_of_id.get(cell.recovered_commit_id or 0)
    if position is None and cell.worse:
        position = branch.position_of_sha.get(alert.recovered_commit or "")
    return None if position is None else branch.commits[position]
