"""Keep each series' confirmed level, why an alert was dismissed, what its triage was for, and each value's clock."""

import zlib

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _keep_earlier_steps_and_each_run_of_a_job() -> None:
    op.add_column("investigations", sa.Column("earlier_steps", sa.Integer(), server_default="0", nullable=False))
    op.add_column("job_attempts", sa.Column("runs", sa.JSON(), nullable=True))


def upgrade() -> None:
    _keep_earlier_steps_and_each_run_of_a_job()
    _keep_overtakes()
    _compress_fingerprints()
    _keep_explanations()
    op.create_table(
        "levels",
        sa.Column("gpu_id", sa.Integer(), nullable=False),
        sa.Column("branch", sa.Text(), nullable=False),
        sa.Column("packed", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["gpu_id"], ["gpus.id"], name=op.f("fk_levels_gpu_id")),
        sa.PrimaryKeyConstraint("gpu_id", "branch", name=op.f("pk_levels")),
    )
    op.add_column("pending_analyses", sa.Column("silent", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("measurements", sa.Column("sm_clock_mhz", sa.Double(), nullable=True))
    op.add_column("measurements", sa.Column("kernel_shares", sa.LargeBinary(), nullable=True))
    op.add_column("alerts", sa.Column("dismissal", sa.Text(), nullable=True))
    op.add_column("alerts", sa.Column("unmeasured", sa.Boolean(), server_default=sa.false(), nullable=False))
    for name in ("lanes", "schedules", "triaged_cells"):
        op.add_column("alerts", sa.Column(name, sa.JSON(), nullable=True))

    op.execute("UPDATE alerts SET triaged_cells = cells WHERE triage IS NOT NULL")
    op.execute(
        "UPDATE alerts SET dismissal = 'refuted' WHERE status = 'dismissed'"
        " AND id IN (SELECT alert_id FROM investigations WHERE verdict IN ('noise', 'cleared'))"
    )
    op.execute("UPDATE alerts SET dismissal = 'superseded' WHERE status = 'dismissed' AND superseded_by IS NOT NULL")
    _add_the_audit_log_and_cell_rules()
    _mark_automatic_triage()
    _never_reuse_ids()
    # What the history holds is found now, without a word, or the next run would announce it as news.
    op.execute(
        "INSERT INTO pending_analyses (run_id, silent) SELECT id, TRUE FROM runs"
        " WHERE purpose = 'history' AND NOT dirty AND id NOT IN (SELECT run_id FROM pending_analyses) ORDER BY id"
    )
    _add_backfills()


def _add_backfills() -> None:
    op.add_column("runs", sa.Column("held", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("jobs", sa.Column("suites_from", sa.Text(), nullable=True))


def _compress_fingerprints() -> None:
    op.add_column("fingerprints", sa.Column("packed", sa.LargeBinary(), nullable=True))
    connection, last = op.get_bind(), 0
    query = sa.text("SELECT id, content FROM fingerprints WHERE id > :last ORDER BY id LIMIT 1000")
    while rows := connection.execute(query, {"last": last}).all():
        packed = [{"id": row.id, "packed": zlib.compress(row.content.encode())} for row in rows]
        connection.execute(sa.text("UPDATE fingerprints SET packed = :packed WHERE id = :id"), packed)
        last = rows[-1].id
    op.drop_column("fingerprints", "content")


def _keep_explanations() -> None:
    op.create_table(
        "explanations",
        sa.Column("alert_id", sa.Text(), nullable=False),
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("diagnosis", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("page", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["alert_id"], ["alerts.id"], name=op.f("fk_explanations_alert_id")),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_explanations_job_id")),
        sa.PrimaryKeyConstraint("alert_id", name=op.f("pk_explanations")),
    )


def _keep_overtakes() -> None:
    keys = {"series_id": "series.id", "rival_series_id": "series.id", "commit_id": "commits.id"}
    op.create_table(
        "overtakes",
        *(sa.Column(name, sa.Integer(), nullable=False) for name in keys),
        sa.Column("lead", sa.Double(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("handled_at", sa.DateTime(), nullable=True),
        *(
            sa.ForeignKeyConstraint([name], [target], name=op.f(f"fk_overtakes_{name}"), ondelete="CASCADE")
            for name, target in keys.items()
        ),
        sa.PrimaryKeyConstraint("series_id", "rival_series_id", name=op.f("pk_overtakes")),
    )
    for name in ("handled_at", "rival_series_id"):
        op.create_index(op.f(f"ix_overtakes_{name}"), "overtakes", [name])


def _add_the_audit_log_and_cell_rules() -> None:
    op.create_table(
        "audit_log",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project", sa.Text(), nullable=True),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("token_id", sa.Integer(), nullable=True),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["token_id"], ["tokens.id"], name=op.f("fk_audit_log_token_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_audit_log")),
    )
    op.create_index(op.f("ix_audit_log_project"), "audit_log", ["project"])
    op.create_table(
        "cell_rules",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("benchmark", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name=op.f("fk_cell_rules_project_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_cell_rules")),
    )
    op.create_index(op.f("ix_cell_rules_project_id"), "cell_rules", ["project_id"])


def _mark_automatic_triage() -> None:
    """The first release signed its own decisions with a name that a token could have too, so the note must fit."""
    op.add_column("triage_decisions", sa.Column("automatic", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.execute(
        "UPDATE triage_decisions SET automatic = TRUE WHERE decided_by = 'the CI gate'"
        " AND (note LIKE 'Accepted up to % for pull request %' OR note = 'No accepted slowdown covers it any more.')"
    )


def _never_reuse_ids() -> None:
    """SQLite gives a deleted row's id to the next one, unless the table was created with AUTOINCREMENT."""
    connection = op.get_bind()
    if connection.dialect.name != "sqlite":
        return
    op.execute("PRAGMA defer_foreign_keys = ON")  # until the commit, by when the rows are back
    for name in ("projects", "series"):
        table = sa.Table(name, sa.MetaData(), autoload_with=connection, sqlite_autoincrement=True)
        op.execute(f"CREATE TEMPORARY TABLE kept AS SELECT * FROM {name}")
        table.drop(connection)
        table.create(connection)
        op.execute(f"INSERT INTO {name} SELECT * FROM kept")
        op.execute("DROP TABLE kept")
