"""What measuring again has shown of an alert, and the steps that showed it."""

from __future__ import annotations

from sqlalchemy import JSON, Column, Double, ForeignKey, Integer, Table, Text

from kernelgauge_service.storage.columns import UtcTime, metadata

investigations = Table(
    "investigations",
    metadata,
    Column("alert_id", ForeignKey("alerts.id"), primary_key=True),
    Column("verdict", Text),
    Column("conclusion", Text),  # a sentence, once it has ended
    # The alert's range at the start, and what the steps have narrowed it to.
    Column("base_commit_id", ForeignKey("commits.id"), nullable=False),
    Column("commit_id", ForeignKey("commits.id"), nullable=False),
    Column("good_commit_id", ForeignKey("commits.id"), nullable=False),
    Column("bad_commit_id", ForeignKey("commits.id"), nullable=False),
    Column("started_at", UtcTime, nullable=False),
    Column("ended_at", UtcTime, index=True),
    Column("subject", JSON, nullable=False),  # see subject.py
)

investigation_steps = Table(
    "investigation_steps",
    metadata,
    Column("alert_id", ForeignKey("investigations.alert_id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("job_id", ForeignKey("jobs.id"), nullable=False),
    Column("finding", Text),  # null until its job has ended
    Column("change", Double),
    Column("summary", Text),
)
