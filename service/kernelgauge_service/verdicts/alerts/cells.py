"""The stored cells of an alert."""

from __future__ import annotations

from sqlalchemy import Connection, select

from kernelgauge.detection.alerts import AlertCell, leading
from kernelgauge.units import format_change
from kernelgauge_service.verdicts.alerts.tables import alerts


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
