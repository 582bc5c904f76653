"""The cells of an alert. They are stored as JSON arrays in the order of these fields, so only ever append one."""

from __future__ import annotations

from typing import NamedTuple

from sqlalchemy import Connection, select

from kernelgauge.units import format_change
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


def describe_returns(cells: list[AlertCell]) -> str:
    """The end of a summary while only some cells are back: an alert can stand for long on its least cell."""
    moved = leading(cells)
    standing = [cell for cell in moved if not cell.recovered_commit_id]
    total, left = (len({cell.cell_id for cell in group}) for group in (moved, standing))
    if left in (0, total):
        return ""
    clause = f"; {total - left:,} of {total:,} changed cells came back"
    if (worst := standing[0].change) is None:
        return clause
    return f"{clause}, leaving {'up to ' if left > 1 else ''}{format_change(worst)[1:]}"


def load_cells(connection: Connection, alert_id: str) -> list[AlertCell]:
    """Worst first."""
    stored = connection.execute(select(alerts.c.cells).where(alerts.c.id == alert_id)).scalar_one()
    return [AlertCell(*fields) for fields in stored]
