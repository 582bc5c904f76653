"""Alerts, what people decided about them, and the moments that are worth telling."""

from __future__ import annotations

from sqlalchemy import JSON, Boolean, Column, Double, ForeignKey, Integer, Table, Text, UniqueConstraint, false

from kernelgauge_service.storage.columns import UtcTime, metadata

alerts = Table(
    "alerts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("project_id", ForeignKey("projects.id"), nullable=False, index=True),
    Column("gpu_id", ForeignKey("gpus.id"), nullable=False, index=True),
    Column("branch", Text, nullable=False),
    Column("benchmark", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("commit_id", ForeignKey("commits.id"), nullable=False),
    Column("base_commit_id", ForeignKey("commits.id"), nullable=False),
    Column("recovered_commit_id", ForeignKey("commits.id")),
    Column("superseded_by", Text),
    Column("cause", Text, nullable=False),
    Column("drift", Boolean, nullable=False),
    Column("change", Double),
    Column("summary", Text, nullable=False),
    Column("series_id", Integer),  # the worst cell's
    Column("cell_count", Integer, nullable=False),
    Column("triage", Text),
    Column("created_at", UtcTime, nullable=False),
    Column("updated_at", UtcTime, nullable=False),  # not by a mere refinement of the estimates
    Column("confirmed_at", UtcTime),  # for the first time
    Column("recovered_at", UtcTime),  # for the first time
    Column("announced", Boolean, nullable=False),  # whether it, or an alert merged into it, has a `confirmed` event
    Column("cells", JSON, nullable=False),  # arrays of `AlertCell`'s fields
    Column("dismissal", Text),  # why; null also for one that an earlier version dismissed
    Column("unmeasured", Boolean, nullable=False, server_default=false()),  # its standing cells have stopped coming
    Column("lanes", JSON),
    Column("schedules", JSON),  # see `AlertState`
    Column("triaged_cells", JSON),  # as they were when the triage was given
)

triage_decisions = Table(
    "triage_decisions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("alert_id", ForeignKey("alerts.id"), nullable=False, index=True),
    Column("triage", Text),
    Column("note", Text),
    Column("link", Text),
    Column("decided_by", Text, nullable=False),
    Column("decided_at", UtcTime, nullable=False),
)

# What notifications are made from. A row is written with the change of status that it records.
alert_events = Table(
    "alert_events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("alert_id", ForeignKey("alerts.id"), nullable=False),
    Column("event", Text, nullable=False),  # confirmed or recovered
    Column("created_at", UtcTime, nullable=False),
    Column("handled_at", UtcTime, index=True),  # when it went into a digest, or was found not worth telling
    UniqueConstraint("alert_id", "event"),
    sqlite_autoincrement=True,
)
