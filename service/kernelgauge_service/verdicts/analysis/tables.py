"""Analysis that is due, and the levels that it keeps."""

from __future__ import annotations

from sqlalchemy import Boolean, Column, ForeignKey, Integer, LargeBinary, Table, Text, false

from kernelgauge_service.storage.columns import metadata

pending_analyses = Table(
    "pending_analyses",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_id", ForeignKey("runs.id"), nullable=False, index=True),
    Column("silent", Boolean, nullable=False, server_default=false()),  # after an upgrade: it tells nobody
    sqlite_autoincrement=True,
)

# Each series' last confirmed level, which creep is held against.
levels = Table(
    "levels",
    metadata,
    Column("gpu_id", ForeignKey("gpus.id"), primary_key=True),
    Column("branch", Text, primary_key=True),  # empty for the default one, whatever it is called
    Column("packed", LargeBinary, nullable=False),  # an array of `kernelgauge.detection.creep.LEVEL`
)
