"""Jobs, and each attempt at one."""

from __future__ import annotations

from sqlalchemy import JSON, Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text

from kernelgauge_service.storage.columns import UtcTime, metadata

# The GPU model and the commits are text: a job can be the first that the server hears of them.
jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project_id", ForeignKey("projects.id"), nullable=False),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("priority", Integer, nullable=False),
    Column("gpu", Text, nullable=False),
    Column("gpu_known", Boolean, nullable=False),  # if not, `gpu` may be a part of a name that has yet to be seen
    Column("commit", Text, nullable=False),
    Column("committed_at", UtcTime),
    Column("base", Text),
    Column("branch", Text),
    Column("pull_request", Integer),
    Column("quick", Boolean, nullable=False),
    Column("cells", JSON, nullable=False),
    Column("seconds", Double),
    Column("alert_id", ForeignKey("alerts.id")),
    Column("superseded_by", Integer),
    Column("message", Text),
    Column("run", Text),  # the document's id, and no foreign key, so that the run can be pruned
    Column("failed_cells", Integer, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    Column("finished_at", UtcTime),
    Column("report", JSON(none_as_null=True)),  # of the attempt that ended it, without the log
    Index(None, "project_id", "status"),
    sqlite_autoincrement=True,
)

# An attempt without an outcome is a lease.
job_attempts = Table(
    "job_attempts",
    metadata,
    Column("job_id", ForeignKey("jobs.id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("agent_id", ForeignKey("agents.id"), nullable=False),
    Column("outcome", Text, index=True),
    Column("message", Text),
    Column("phase", Text, nullable=False),
    Column("card", Text),
    Column("gpu_seconds", Double, nullable=False),
    Column("started_at", UtcTime, nullable=False),
    Column("seen_at", UtcTime, nullable=False, index=True),
    Column("expires_at", UtcTime, nullable=False),
    Column("log", Text, nullable=False),
)
