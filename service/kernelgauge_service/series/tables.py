"""When series last changed their meaning."""

from __future__ import annotations

from sqlalchemy import Column, ForeignKey, Integer, Table

from kernelgauge_service.storage.columns import metadata

# A row for each rename or alias. It tells every server that what it remembers about series is out of date.
series_rewrites = Table(
    "series_rewrites",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project_id", ForeignKey("projects.id"), nullable=False),
)
