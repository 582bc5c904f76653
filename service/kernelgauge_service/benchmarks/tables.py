"""The names that benchmarks used to have."""

from __future__ import annotations

from sqlalchemy import Column, ForeignKey, Table, Text

from kernelgauge_service.storage.columns import metadata

former_names = Table(
    "former_benchmark_names",
    metadata,
    Column("project_id", ForeignKey("projects.id"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("benchmark", Text, nullable=False),  # today's name, however many renames lie between
)
