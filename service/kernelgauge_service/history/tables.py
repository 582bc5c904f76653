"""Runs that an admin took out of history."""

from __future__ import annotations

from sqlalchemy import Column, ForeignKey, Integer, Table, Text

from kernelgauge_service.storage.columns import UtcTime, metadata

# A rule, not a mark on each run, so that it also covers runs that arrive later. It names a run or a card.
exclusions = Table(
    "exclusions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project_id", ForeignKey("projects.id"), nullable=False, index=True),
    Column("run_id", ForeignKey("runs.id")),
    Column("card", Text),
    Column("since", UtcTime),
    Column("until", UtcTime),
    Column("reason", Text),
    Column("created_by", Text, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    sqlite_autoincrement=True,
)
