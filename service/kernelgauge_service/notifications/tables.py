"""Where notifications go, the outbox, and its log."""

from __future__ import annotations

from sqlalchemy import Boolean, Column, ForeignKey, Index, Integer, Table, Text

from kernelgauge_service.storage.columns import UtcTime, metadata

destinations = Table(
    "destinations",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project_id", ForeignKey("projects.id"), nullable=False),
    Column("kind", Text, nullable=False),
    Column("url", Text, nullable=False),
    Column("secret", Text),
    Column("name", Text),
    Column("disabled", Boolean, nullable=False),
    Column("ready_at", UtcTime, nullable=False),  # a sender's lease, the pause before a retry, or Slack's pace
    Column("created_by", Text, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    sqlite_autoincrement=True,
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("destination_id", ForeignKey("destinations.id"), nullable=False),
    Column("message_id", Text, nullable=False),
    Column("commit", Text),  # null for a test message
    Column("state", Text, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    Column("body", Text, nullable=False),
    Index(None, "state", "destination_id"),
    sqlite_autoincrement=True,
)

delivery_attempts = Table(
    "delivery_attempts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("delivery_id", ForeignKey("deliveries.id"), nullable=False, index=True),
    Column("started_at", UtcTime, nullable=False),
    Column("status", Integer),
    Column("detail", Text),  # null, like the status, until the attempt has ended
)
