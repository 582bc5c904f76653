"""Slowdowns that maintainers accepted."""

from __future__ import annotations

from sqlalchemy import Column, Double, ForeignKey, Integer, Table, Text

from kernelgauge_service.storage.columns import UtcTime, metadata

acceptances = Table(
    "acceptances",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project_id", ForeignKey("projects.id"), nullable=False, index=True),
    Column("pull_request", Integer, nullable=False),
    Column("benchmark", Text, nullable=False),  # as it was called then
    Column("up_to", Double, nullable=False),
    Column("reason", Text),
    Column("accepted_by", Text, nullable=False),
    Column("accepted_at", UtcTime, nullable=False),
    sqlite_autoincrement=True,
)
