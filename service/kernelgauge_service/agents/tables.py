"""Agents. One that starts again registers anew."""

from __future__ import annotations

from sqlalchemy import JSON, Column, ForeignKey, Integer, Table, Text

from kernelgauge_service.storage.columns import UtcTime, metadata

agents = Table(
    "agents",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project_id", ForeignKey("projects.id"), nullable=False, index=True),
    Column("token_id", ForeignKey("tokens.id")),  # no other token may speak for it
    Column("name", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("cards", JSON, nullable=False),
    Column("registered_at", UtcTime, nullable=False),
    Column("seen_at", UtcTime, nullable=False),
    Column("left_at", UtcTime),
    sqlite_autoincrement=True,
)
