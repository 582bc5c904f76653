"""Every table of the database, grouped by the layer that it belongs to."""

from __future__ import annotations

from datetime import datetime, timezone

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    false,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


class UtcTime(TypeDecorator[datetime]):
    """An aware time, stored as UTC without a zone because SQLite would drop it."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(timezone.utc).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=timezone.utc)


def now() -> datetime:
    """The current time in UTC, as every table stores it."""
    return datetime.now(timezone.utc)


LARGEST_ID = 2**31 - 1  # PostgreSQL refuses to compare an integer column with more

# --- catalog ---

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
    sqlite_autoincrement=True,
)

gpus = Table(
    "gpus",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project_id", ForeignKey("projects.id"), nullable=False),
    Column("name", Text, nullable=False),
    UniqueConstraint("project_id", "name"),
)

gpu_aliases = Table(
    "gpu_aliases",
    metadata,
    Column("project_id", ForeignKey("projects.id"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("gpu_id", ForeignKey("gpus.id"), nullable=False),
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

former_names = Table(
    "former_benchmark_names",
    metadata,
    Column("project_id", ForeignKey("projects.id"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("benchmark", Text, nullable=False),  # today's name, however many renames lie between
)

# The former names of providers and axes, and the defaults of added axes. See `catalog.cell_names`.
cell_rules = Table(
    "cell_rules",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project_id", ForeignKey("projects.id"), nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("benchmark", Text, nullable=False),  # empty for every one
    Column("name", Text, nullable=False),
    Column("value", JSON, nullable=False),
)

# Rows are never deleted: a server without any token, even a revoked one, trusts every local request.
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

# Rows are never changed or deleted.
audit_log = Table(
    "audit_log",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project", Text, index=True),  # by name, so that the log outlives it
    Column("action", Text, nullable=False),
    Column("summary", Text, nullable=False),
    Column("details", JSON, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("token_id", ForeignKey("tokens.id")),
    Column("created_at", UtcTime, nullable=False),
)

# --- runs ---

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
    sqlite_autoincrement=True,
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
    Column("held", Boolean, nullable=False, server_default=false()),  # out of history, until its sender releases it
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
    Column("packed", LargeBinary),  # see vectors.py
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
    Column("kernel_shares", LargeBinary),  # see vectors.py; they are noisy, so no part of the fingerprint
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

# A row for each rename, alias or deletion. It tells every server that its caches are out of date.
series_rewrites = Table(
    "series_rewrites",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project_id", ForeignKey("projects.id"), nullable=False),
)

# Runs that an admin took out of history.
# A rule, not a mark on each run, so that it also covers runs that arrive later. It names a run or a card.
exclusions = Table(
    "exclusions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project_id", ForeignKey("projects.id"), nullable=False, index=True),
    Column("run_id", ForeignKey("runs.id")),
    Column("card", Text),
    Column("since", UtcTime),
    Column("until", UtcTime),
    Column("reason", Text),
    Column("created_by", Text, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    sqlite_autoincrement=True,
)

# The analysis queue.
pending_analyses = Table(
    "pending_analyses",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_id", ForeignKey("runs.id"), nullable=False, index=True),
    Column("silent", Boolean, nullable=False, server_default=false()),  # by an upgrade or a deletion: no notice
    sqlite_autoincrement=True,
)

# --- verdicts ---

# Each series' last confirmed level, from which creep is measured.
levels = Table(
    "levels",
    metadata,
    Column("gpu_id", ForeignKey("gpus.id"), primary_key=True),
    Column("branch", Text, primary_key=True),  # empty for the default one, whatever it is called
    Column("packed", LargeBinary, nullable=False),  # an array of `kernelgauge.detection.creep.LEVEL`
)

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
    Column("automatic", Boolean, nullable=False, server_default=false()),
)

# What notifications are made from. A row is written with the change of status that it records.
alert_events = Table(
    "alert_events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("alert_id", ForeignKey("alerts.id"), nullable=False),
    Column("event", Text, nullable=False),  # confirmed or recovered
    Column("created_at", UtcTime, nullable=False),
    Column("handled_at", UtcTime, index=True),  # when it went into a digest, or was found to need no notification
    UniqueConstraint("alert_id", "event"),
    sqlite_autoincrement=True,
)

# Where a rival last overtook each series of ours on the default branch. The row stays if ours wins again.
overtakes = Table(
    "overtakes",
    metadata,
    Column("series_id", ForeignKey("series.id", ondelete="CASCADE"), primary_key=True),
    Column("rival_series_id", ForeignKey("series.id", ondelete="CASCADE"), primary_key=True, index=True),
    Column("commit_id", ForeignKey("commits.id", ondelete="CASCADE"), nullable=False),
    Column("lead", Double, nullable=False),
    Column("summary", Text, nullable=False),  # of all that were overtaken together
    Column("created_at", UtcTime, nullable=False),
    Column("handled_at", UtcTime, index=True),  # when it went into a notice, or was found to need none
)

# Slowdowns that maintainers accepted for a pull request.
acceptances = Table(
    "acceptances",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project_id", ForeignKey("projects.id"), nullable=False, index=True),
    Column("pull_request", Integer, nullable=False),
    Column("benchmark", Text, nullable=False),  # as it was called then
    Column("up_to", Double, nullable=False),
    Column("reason", Text),
    Column("accepted_by", Text, nullable=False),
    Column("accepted_at", UtcTime, nullable=False),
    sqlite_autoincrement=True,
)

# --- actions ---

# An agent that starts again registers anew.
agents = Table(
    "agents",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project_id", ForeignKey("projects.id"), nullable=False, index=True),
    Column("token_id", ForeignKey("tokens.id")),  # no other token may act for it
    Column("name", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("cards", JSON, nullable=False),
    Column("registered_at", UtcTime, nullable=False),
    Column("seen_at", UtcTime, nullable=False),
    Column("left_at", UtcTime),
    sqlite_autoincrement=True,
)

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
    Column("suites_from", Text),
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
    Column("runs", JSON),  # the ids of the documents that it posted: one for the suites, and one for the scripts
)

# What agents found when they measured an alert again. The analysis and the comparison read the verdict.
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
    Column("subject", JSON, nullable=False),  # an `actions.investigations.subject.Subject`
    Column("earlier_steps", Integer, nullable=False, server_default="0"),  # those from before it was started again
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

# What an agent found about why an alert's commit is slower. Its job says which commits it compared.
explanations = Table(
    "explanations",
    metadata,
    Column("alert_id", ForeignKey("alerts.id"), primary_key=True),
    Column("job_id", ForeignKey("jobs.id"), nullable=False),
    Column("diagnosis", JSON(none_as_null=True)),
    Column("page", Text, nullable=False),  # HTML, which is never trusted
)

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

# The outbox.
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
