"""The tables that ingest fills and every feature reads. A feature's own tables are in its `tables.py`."""

from __future__ import annotations

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
)

from kernelgauge_service.storage.columns import UtcTime, metadata

projects = Table(
    "projects",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("created_at", UtcTime, nullable=False),
    Column("public", Boolean, nullable=False),
    Column("default_branch", Text),  # null until a run on main or master arrives
    Column("repository_url", Text),
    Column("settings", JSON, nullable=False),
)

gpus = Table(
    "gpus",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project_id", ForeignKey("projects.id"), nullable=False),
    Column("name", Text, nullable=False),
    UniqueConstraint("project_id", "name"),
)

# Also holds commits that are known only as a measured commit's ancestors.
commits = Table(
    "commits",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project_id", ForeignKey("projects.id"), nullable=False),
    Column("sha", Text, nullable=False),
    Column("first_parent", Text),
    Column("parents", JSON(none_as_null=True)),
    Column("committed_at", UtcTime),
    Column("message", Text),
    Column("author", Text),
    Column("from_history", Boolean, nullable=False),  # other runs, a fork's among them, cannot change such a row
    UniqueConstraint("project_id", "sha"),
)

tags = Table(
    "tags",
    metadata,
    Column("project_id", ForeignKey("projects.id"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("commit_id", ForeignKey("commits.id"), nullable=False),
)

cells = Table(
    "cells",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project_id", ForeignKey("projects.id"), nullable=False),
    Column("benchmark", Text, nullable=False),
    Column("params", Text, nullable=False),  # JSON, in the order of the axes
    Column("provider", Text, nullable=False),
    Column("digest", LargeBinary, nullable=False),  # of params and provider
    UniqueConstraint("project_id", "benchmark", "digest"),
)

series = Table(
    "series",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("gpu_id", ForeignKey("gpus.id"), nullable=False),
    Column("cell_id", ForeignKey("cells.id"), nullable=False),
    Column("metric", Text, nullable=False),
    Column("timer", Text, nullable=False),
    Column("unit", Text, nullable=False),  # of its values and samples
    Column("better", Text, nullable=False),
    UniqueConstraint("cell_id", "gpu_id", "metric", "timer"),
    Index(None, "gpu_id"),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project_id", ForeignKey("projects.id"), nullable=False),
    Column("document_id", Text, nullable=False),
    Column("content_hash", Text, nullable=False),
    Column("commit_id", ForeignKey("commits.id"), nullable=False, index=True),
    Column("gpu_id", ForeignKey("gpus.id"), nullable=False, index=True),
    Column("branch", Text),  # null means the default branch
    Column("purpose", Text, nullable=False),
    Column("dirty", Boolean, nullable=False),
    Column("imported", Boolean, nullable=False),
    Column("card", Text),
    Column("pull_request", Integer),
    Column("measured_at", UtcTime),
    Column("received_at", UtcTime, nullable=False),
    Column("result_count", Integer, nullable=False),
    Column("details", JSON, nullable=False),  # the document's device, environment, shard and so on
    UniqueConstraint("project_id", "document_id"),
    sqlite_autoincrement=True,
)

fingerprints = Table(
    "fingerprints",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("digest", LargeBinary, nullable=False, unique=True),
    Column("content", Text, nullable=False),  # JSON
)

# The large table: it has no second index, and no foreign keys, which would double the cost of a write.
# Read a series by probing `run_id IN (...) AND series_id = ...`.
measurements = Table(
    "measurements",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("series_id", Integer, primary_key=True),
    Column("value", Double, nullable=False),
    Column("bytes_moved", Double),
    Column("flops", Double),
    Column("fingerprint_id", Integer),
    Column("samples", LargeBinary),  # see vectors.py
    Column("tainted", Text),
    Column("message", Text),
    Column("sm_clock_mhz", Double),  # shown, and never judged
    sqlite_with_rowid=False,
)

# A run's measurements again, packed so that many runs load quickly.
run_vectors = Table(
    "run_vectors",
    metadata,
    Column("run_id", ForeignKey("runs.id"), primary_key=True),
    Column("packed", LargeBinary, nullable=False),
)

# Cells whose status was not ok.
outcomes = Table(
    "outcomes",
    metadata,
    Column("run_id", ForeignKey("runs.id"), primary_key=True),
    Column("cell_id", ForeignKey("cells.id"), primary_key=True),
    Column("status", Text, nullable=False),
    Column("message", Text),
    Column("tainted", Text),
    sqlite_with_rowid=False,
)
