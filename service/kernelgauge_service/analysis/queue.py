"""The queue of runs to judge. It is a table, so a crash loses nothing."""

from __future__ import annotations

from collections.abc import Iterable

from sqlalchemy import Connection, select

from kernelgauge_service.analysis.tables import pending_analyses
from kernelgauge_service.storage.bulk import insert_rows


def queue_analysis(connection: Connection, run_ids: Iterable[int]) -> None:
    """Have the history around these runs judged, or judged again. Wake the analyser after committing."""
    insert_rows(connection, pending_analyses, ("run_id",), [(run_id,) for run_id in run_ids])


def is_pending(connection: Connection, run_id: int) -> bool:
    query = select(pending_analyses.c.id).where(pending_analyses.c.run_id == run_id).limit(1)
    return connection.execute(query).first() is not None
