"""Deletes old samples and the runs of stale pull requests. History keeps every value, and every alert stays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select, update

from kernelgauge_service.storage.database import Database
from kernelgauge_service.storage.tables import (
    alerts,
    measurements,
    metadata,
    outcomes,
    pending_analyses,
    run_vectors,
    runs,
)
from kernelgauge_service.verdicts.alerts.listing import load_cells

_PARTS_OF_A_RUN = (measurements, outcomes, run_vectors, pending_analyses)


@dataclass(frozen=True)
class Pruning:
    """The ids of the runs to delete, and of those that only lose their samples."""

    to_delete: list[int]
    to_lose_samples: list[int]


def plan_pruning(connection: Connection, *, samples_before: datetime, pull_requests_before: datetime) -> Pruning:
    stale = _run_ids(connection, _is_stale_pull_request(pull_requests_before), *_is_unreferenced())
    has_samples = exists().where(measurements.c.run_id == runs.c.id, measurements.c.samples.is_not(None))
    old = _run_ids(connection, runs.c.received_at < samples_before, has_samples)
    return Pruning(stale, sorted({*old} - {*stale, *_runs_beside_alerts(connection)}))


def prune(database: Database, pruning: Pruning) -> None:
    """Carry out a plan, in one transaction a run, so that a server on the same database never waits for long."""
    for run_id in pruning.to_delete:
        with database.write() as connection:
            for table in _PARTS_OF_A_RUN:
                connection.execute(delete(table).where(table.c.run_id == run_id))
            connection.execute(delete(runs).where(runs.c.id == run_id))
    for run_id in pruning.to_lose_samples:
        with database.write() as connection:
            connection.execute(update(measurements).where(measurements.c.run_id == run_id).values(samples=None))


def _run_ids(connection: Connection, *conditions: ColumnElement[bool]) -> list[int]:
    return list(connection.scalars(select(runs.c.id).where(*conditions).order_by(runs.c.id)))


def _runs_beside_alerts(connection: Connection) -> Iterator[int]:
    """The runs whose samples an alert's page shows. After a bisection they need not be at the alert's commits."""
    for alert_id in connection.scalars(select(alerts.c.id).where(alerts.c.status != "dismissed")).all():
        for cell in load_cells(connection, alert_id):
            yield from (cell.base_run_id, cell.run_id)


def _is_stale_pull_request(before: datetime) -> ColumnElement[bool]:
    """A condition on `runs`: the run's pull request has had no run at all since `before`."""
    sibling = runs.alias()
    same_request = (sibling.c.project_id == runs.c.project_id) & (sibling.c.pull_request == runs.c.pull_request)
    latest = select(func.max(sibling.c.received_at)).where(same_request).scalar_subquery()
    return (runs.c.purpose == "pull_request") & (func.coalesce(latest, runs.c.received_at) < before)


def _is_unreferenced() -> Iterator[ColumnElement[bool]]:
    for table in metadata.sorted_tables:
        for key in table.foreign_keys:
            if key.references(runs) and table not in _PARTS_OF_A_RUN:
                yield ~exists().where(key.parent == runs.c.id)
