"""Analysis that is due."""

from __future__ import annotations

from sqlalchemy import Column, ForeignKey, Integer, Table

from kernelgauge_service.storage.columns import metadata

pending_analyses = Table(
    "pending_analyses",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_id", ForeignKey("runs.id"), nullable=False, index=True),
    sqlite_autoincrement=True,
)
