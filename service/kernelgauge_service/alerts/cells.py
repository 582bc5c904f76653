"""The cells of an alert. They are stored as JSON arrays in the order of these fields, so only ever append one."""

from __future__ import annotations

from typing import NamedTuple

from sqlalchemy import Connection, select

from kernelgauge_service.alerts.tables import alerts


class AlertCell(NamedTuple):
    """One series that moved, or one cell that failed."""

    cell_id: int
    base_run_id: int  # the last run without the change
    run_id: int  # the first with it
    worse: bool = True
    recovered_commit_id: int | None = None
    failure: str | None = None  # the cell's status; the fields below are for the other kinds
    series_id: int | None = None
    before: float = 0.0
    after: float = 0.0
    change: float | None = None
    low: float | None = None
    high: float | None = None

    @property
    def key(self) -> tuple[int, int | None, bool]:
        """Equal for the same thing moving the same way."""
        return self.cell_id, self.series_id, self.worse


def leading(cells: list[AlertCell]) -> list[AlertCell]:
    """The cells that must come back for the alert to recover: those that got worse, or all of an improvement."""
    return [cell for cell in cells if cell.worse] or cells


def load_cells(connection: Connection, alert_id: str) -> list[AlertCell]:
    """Worst first."""
    stored = connection.execute(select(alerts.c.cells).where(alerts.c.id == alert_id)).scalar_one()
    return [AlertCell(*fields) for fields in stored]
