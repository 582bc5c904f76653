"""Tokens and browser sessions. Only hashes of their secrets are stored."""

from __future__ import annotations

from sqlalchemy import Column, ForeignKey, Integer, Table, Text

from kernelgauge_service.storage.columns import UtcTime, metadata

# Never deleted: one row, even a revoked one, is what keeps the server closed.
tokens = Table(
    "tokens",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("secret_hash", Text, nullable=False, unique=True),
    Column("name", Text),
    Column("role", Text, nullable=False),
    Column("project", Text),  # by name, since a first run may yet create it
    Column("created_at", UtcTime, nullable=False),
    Column("revoked_at", UtcTime),
)

sessions = Table(
    "sessions",
    metadata,
    Column("secret_hash", Text, primary_key=True),
    Column("token_id", ForeignKey("tokens.id"), nullable=False),
    Column("expires_at", UtcTime, nullable=False),
)
