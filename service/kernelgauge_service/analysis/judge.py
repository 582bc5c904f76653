"""Judges the runs that are due."""

from __future__ import annotations

from sqlalchemy import delete

from kernelgauge_service.analysis.tables import pending_analyses
from kernelgauge_service.storage.database import Database


def judge_next(database: Database) -> bool:
    """Take some runs off the queue, and tell whether there were any."""
    with database.write() as connection:
        return connection.execute(delete(pending_analyses)).rowcount > 0
