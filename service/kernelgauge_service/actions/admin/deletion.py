"""Deletes a run, a benchmark or a project, with everything that rests on it.

The caller holds the project's lock, and wakes the analyser after committing.
"""

from __future__ import annotations

from collections.abc import Collection
from itertools import starmap

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, delete, exists, false, func, insert, select, update

from kernelgauge.detection.alerts import AlertCell
from kernelgauge.detection.arrays import select as select_rows
from kernelgauge.detection.creep import LEVEL
from kernelgauge.text import counted
from kernelgauge_service.actions.admin.settings import store_settings
from kernelgauge_service.actions.admin.tokens import revoke_tokens_of
from kernelgauge_service.actions.jobs.listing import UNFINISHED
from kernelgauge_service.actions.jobs.queue import end_job
from kernelgauge_service.catalog.access import Caller
from kernelgauge_service.catalog.audit import PROJECT_DELETED, Actor, log_change
from kernelgauge_service.catalog.benchmarks import existing_name, renames
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.catalog.settings import ProjectSettings
from kernelgauge_service.errors import RefusalError
from kernelgauge_service.runs.analysis_queue import judge_again, pending_gpus, queue_analysis
from kernelgauge_service.runs.cache import invalidate_caches
from kernelgauge_service.runs.history import tracked_branches
from kernelgauge_service.runs.listing import find_run_id
from kernelgauge_service.storage.bulk import chunks, delete_with_dependents, rows_among, runs_that_may_contain
from kernelgauge_service.storage.tables import (
    acceptances,
    alerts,
    cell_rules,
    cells,
    exclusions,
    former_names,
    gpus,
    jobs,
    levels,
    measurements,
    now,
    outcomes,
    projects,
    run_vectors,
    runs,
    series,
    tags,
)
from kernelgauge_service.storage.vectors import load_vectors, pack_vector
from kernelgauge_service.verdicts.analysis.judge import judge_at_once

_VECTORS_AT_ONCE = 20


class Deleted(BaseModel):
    """How much has gone."""

    runs: int
    series: int
    alerts: int
    tokens: int = Field(default=0, description="Revoked, since they were only for the deleted project.")
    summary: str = ""


def delete_run(connection: Connection, project: Project, document_id: str, by: Actor) -> Deleted:
    """Delete a run. An alert that the other runs bear out keeps its id and triage."""
    run_id = find_run_id(connection, project, document_id)
    gpu_id = connection.execute(select(runs.c.gpu_id).where(runs.c.id == run_id)).scalar_one()
    judge_again(connection, project, false())  # a batch that is being judged has read this run
    if not pending_gpus(connection, runs.c.id == run_id, silent_too=True):
        judge_at_once(connection, gpu_id)  # what other runs bring is told, and what the deletion changes is not
        queue_analysis(connection, [run_id], silent=True)
    # The alerts follow as they do an exclusion, before any reader can meet one whose run is gone.
    exclusion = {"project_id": project.id, "run_id": run_id, "created_by": by.name, "created_at": now()}
    connection.execute(insert(exclusions).values(exclusion))
    judge_at_once(connection, gpu_id)

    own_series = load_vectors(connection, [run_id])[run_id].series_ids
    own_cells = set(connection.scalars(select(outcomes.c.cell_id).where(outcomes.c.run_id == run_id)))
    alert_count = _delete_runs(connection, project, {run_id})
    others = connection.scalars(select(runs.c.id).where(runs.c.gpu_id == gpu_id).order_by(runs.c.id.desc())).all()
    for chunk in chunks(others, _VECTORS_AT_ONCE):
        for vector in load_vectors(connection, chunk).values() if len(own_series) else ():
            own_series = np.setdiff1d(own_series, vector.series_ids, assume_unique=True)
    _delete_series(connection, project, own_series.tolist(), own_cells)
    deleted = Deleted(runs=1, series=len(own_series), alerts=alert_count)
    return _logged(connection, project, by, "run.deleted", f"the run {document_id!r}", deleted, run=document_id)


def delete_benchmark(connection: Connection, project: Project, name: str, by: Actor) -> Deleted:
    """Delete a benchmark's results, alerts, settings and former names, and the runs that held nothing else."""
    if (current := existing_name(connection, project, name)) != name:  # whoever tidies up an old name means no history
        problem = f"{name!r} is only a former name of {current!r}. Release it, or delete {current!r} by its own name."
        raise RefusalError(409, problem)
    judge_again(connection, project, false())  # a batch that is being judged would bring its alerts back
    alert_count = _delete_alerts(connection, (alerts.c.project_id == project.id) & (alerts.c.benchmark == name))

    own_cells = select(cells.c.id).where(cells.c.project_id == project.id, cells.c.benchmark == name)
    own_series = select(series.c.id).where(series.c.cell_id.in_(own_cells))
    cell_ids, series_ids = connection.scalars(own_cells).all(), connection.scalars(own_series).all()
    run_ids = connection.scalars(select(runs.c.id).where(runs.c.project_id == project.id)).all()
    touched = runs_that_may_contain(connection, run_ids, measurements.c.series_id, series_ids)
    touched |= runs_that_may_contain(connection, run_ids, outcomes.c.cell_id, cell_ids)
    emptied = set()
    for run_id in touched:
        vector = load_vectors(connection, [run_id])[run_id]
        packed = pack_vector(select_rows(vector, ~np.isin(vector.series_ids, series_ids)))
        connection.execute(update(run_vectors).where(run_vectors.c.run_id == run_id).values(packed=packed))
        count = sum(
            connection.execute(delete(key.table).where(key.table.c.run_id == run_id, key.in_(ids))).rowcount
            for key, ids in ((measurements.c.series_id, own_series), (outcomes.c.cell_id, own_cells))
        )
        fewer = update(runs).where(runs.c.id == run_id).values(result_count=runs.c.result_count - count)
        left, details = connection.execute(fewer.returning(runs.c.result_count, runs.c.details)).one()
        if not left and "shard" not in details:  # without a shard, the others of its group would be incomplete
            emptied.add(run_id)
    alert_count += _delete_runs(connection, project, emptied)
    _delete_series(connection, project, series_ids, cell_ids)

    spellings = [name, *(old for old, new in renames(connection, project.id).items() if new == name)]
    for table in (acceptances, cell_rules, former_names):
        connection.execute(delete(table).where(table.c.project_id == project.id, table.c.benchmark.in_(spellings)))
    settings = ProjectSettings.of(project)
    settings.benchmarks.pop(name, None)
    store_settings(connection, project, settings)
    deleted = Deleted(runs=len(emptied), series=len(series_ids), alerts=alert_count)
    return _logged(connection, project, by, "benchmark.deleted", f"the benchmark {name!r}", deleted, benchmark=name)


def delete_project(connection: Connection, project: Project, by: Caller) -> Deleted:
    """Delete all of a project but its log. Its tokens are revoked, or they would open the next project of its name."""
    of_gpus = select(gpus.c.id).where(gpus.c.project_id == project.id)
    counts = {
        table.name: connection.execute(select(func.count()).where(table.c.gpu_id.in_(of_gpus))).scalar_one()
        for table in (runs, series, alerts)
    }
    delete_with_dependents(connection, projects, projects.c.id == project.id)
    deleted = Deleted.model_validate({**counts, "tokens": revoke_tokens_of(connection, by, project.name)})
    return _logged(connection, project, by, PROJECT_DELETED, f"the project {project.name}", deleted)


def _delete_runs(connection: Connection, project: Project, ids: set[int]) -> int:
    """Delete runs, and the alerts that have no other evidence. Return the number of those."""
    if not ids:
        return 0
    found = rows_among(connection, select(*runs.c["gpu_id", "commit_id"]), runs.c.id, ids)
    alert_count = 0
    query = select(alerts.c.id, alerts.c.cells).where(alerts.c.gpu_id.in_({run.gpu_id for run in found}))
    for alert_id, stored in connection.execute(query).all():
        kept = [cell for cell in starmap(AlertCell, stored) if not ids & {cell.base_run_id, cell.run_id}]
        if not kept:
            alert_count += _delete_alerts(connection, alerts.c.id == alert_id)
        elif len(kept) < len(stored):
            worst = {"change": kept[0].change, "series_id": kept[0].series_id}
            row = {"cells": kept, "cell_count": len({cell.cell_id for cell in kept}), **worst}
            connection.execute(update(alerts).where(alerts.c.id == alert_id).values(row))

    before = _history(connection, project)
    for chunk in chunks(ids):
        delete_with_dependents(connection, runs, runs.c.id.in_(chunk))
    for run in found:
        is_unmeasured = ~exists().where(runs.c.commit_id == run.commit_id)
        connection.execute(delete(tags).where(tags.c.commit_id == run.commit_id, is_unmeasured))
    # Stray runs can take a branch over, as a force-push does. What they had displaced is history again.
    queue_analysis(connection, sorted(_history(connection, project) - before), silent=True)
    return alert_count


def _history(connection: Connection, project: Project) -> set[int]:
    branches = tracked_branches(connection, project)
    return {run.id for branch in branches for commit in branch.commits for run in commit.runs}


def _delete_alerts(connection: Connection, which: ColumnElement[bool]) -> int:
    """Delete alerts. Their jobs stay as a record, and are cancelled so that agents stop them."""
    ids = connection.scalars(select(alerts.c.id).where(which)).all()
    for chunk in chunks(ids):
        own = jobs.c.alert_id.in_(chunk)
        for job_id in connection.scalars(select(jobs.c.id).where(own, jobs.c.status.in_(UNFINISHED))).all():
            end_job(connection, job_id, "cancelled", "Its alert was deleted.")
        connection.execute(update(jobs).where(own).values(alert_id=None))
        connection.execute(update(alerts).where(alerts.c.superseded_by.in_(chunk)).values(superseded_by=None))
        delete_with_dependents(connection, alerts, alerts.c.id.in_(chunk))
    return len(ids)


def _delete_series(connection: Connection, project: Project, ids: Collection[int], cell_ids: Collection[int]) -> None:
    """Delete series that no run has any more, and those of their cells and of `cell_ids` that are then unused."""
    cell_ids = {*cell_ids, *(key for (key,) in rows_among(connection, select(series.c.cell_id), series.c.id, ids))}
    for chunk in chunks(ids):
        delete_with_dependents(connection, series, series.c.id.in_(chunk))
    unused = ~exists().where(series.c.cell_id == cells.c.id) & cells.c.id.not_in(select(outcomes.c.cell_id))
    for chunk in chunks(
        [key for (key,) in rows_among(connection, select(cells.c.id).where(unused), cells.c.id, cell_ids)]
    ):
        delete_with_dependents(connection, cells, cells.c.id.in_(chunk))
    query = select(levels).join(gpus).where(gpus.c.project_id == project.id)
    for gpu_id, branch, packed in connection.execute(query).all() if ids else ():
        known = np.frombuffer(packed, LEVEL)
        own = update(levels).where(levels.c.gpu_id == gpu_id, levels.c.branch == branch)
        connection.execute(own.values(packed=known[~np.isin(known["series"], list(ids))].tobytes()))
    invalidate_caches(connection, project)


def _logged(
    connection: Connection, project: Project, by: Actor, action: str, what: str, deleted: Deleted, **details: str
) -> Deleted:
    counts = deleted.model_dump(exclude={"summary"})
    parts = [] if "run" in details else [counted(deleted.runs, "run")]
    parts += [f"{deleted.series:,} series", counted(deleted.alerts, "alert")]
    revoked = f", and revoked {counted(deleted.tokens, 'token')}" if deleted.tokens else ""
    deleted.summary = f"Deleted {what}, with {', '.join(parts[:-1])} and {parts[-1]}{revoked}."
    log_change(connection, by, project.name, action, deleted.summary, **details, **counts)
    return deleted
