"""Other names of a GPU model."""

from __future__ import annotations

from sqlalchemy import Column, ForeignKey, Table, Text

from kernelgauge_service.storage.columns import metadata

gpu_aliases = Table(
    "gpu_aliases",
    metadata,
    Column("project_id", ForeignKey("projects.id"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("gpu_id", ForeignKey("gpus.id"), nullable=False),
)
