"""One alert with everything that explains it."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
from sqlalchemy import Connection, select

from kernelgauge.cells import Scalar
from kernelgauge.compare.differences import environment_differences, fingerprint_differences
from kernelgauge.compare.summaries import rank_axes
from kernelgauge.detection.alerts import AlertCell
from kernelgauge.document import Fingerprint
from kernelgauge_service.history.branches import Branch, load_branch
from kernelgauge_service.history.windows import load_columns, parse_params
from kernelgauge_service.investigations.showing import get_investigation
from kernelgauge_service.projects import Project
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import cells, commits, fingerprints, measurements, outcomes, runs
from kernelgauge_service.storage.vectors import unpack_samples
from kernelgauge_service.verdicts.alerts.cells import load_cells
from kernelgauge_service.verdicts.alerts.command import repeat_command
from kernelgauge_service.verdicts.alerts.listing import describe_alerts, get_marks
from kernelgauge_service.verdicts.alerts.models import Alert, AlertDetail, Candidate, CellEvidence, ChangedCell
from kernelgauge_service.verdicts.alerts.other_gpus import on_other_gpus
from kernelgauge_service.verdicts.alerts.triage import triage_history


def get_alert(connection: Connection, project: Project, alert_id: str) -> AlertDetail:
    marks = get_marks(connection, project, [alert_id])
    branch = load_branch(connection, project, marks[0].branch)
    (alert,) = describe_alerts(connection, marks, {branch.name: branch})
    moved = load_cells(connection, alert_id)
    worst = moved[0]
    query = select(*cells.c["id", "params", "provider"]).where(
        cells.c.project_id == project.id, cells.c.benchmark == alert.benchmark
    )
    matrix = {row[0]: (parse_params(row[1]), row[2]) for row in connection.execute(query.order_by(cells.c.id))}
    described = _describe_cells(connection, project, moved, matrix, branch)
    moved_ids = {cell.cell_id for cell in moved if cell.worse == worst.worse}
    before, old_print, old_details = _side(connection, worst.base_run_id, worst.series_id)
    after, new_print, details = _side(connection, worst.run_id, worst.series_id)
    return AlertDetail(
        **dict(alert),
        cells=described,
        axes=rank_axes([params for params, _ in matrix.values()], [i for i, c in enumerate(matrix) if c in moved_ids]),
        candidate_commits=_candidates(connection, project, alert.candidates),
        candidates_complete=_is_unbroken(branch, alert),
        before=before,
        after=after,
        fingerprint_changes=fingerprint_differences(old_print, new_print),
        environment_changes=environment_differences(old_details.get("environment", {}), details.get("environment", {})),
        other_gpus=on_other_gpus(connection, project, alert, worst, branch),
        command=repeat_command(details.get("origin", {}), alert.benchmark, described[0]),
        investigation=get_investigation(connection, project, alert_id),
        triage_history=triage_history(connection, alert_id),
    )


def _describe_cells(
    connection: Connection,
    project: Project,
    moved: list[AlertCell],
    matrix: dict[int, tuple[dict[str, Scalar], str]],
    branch: Branch,
) -> list[ChangedCell]:
    ids = sorted({cell.series_id for cell in moved if cell.series_id})
    columns = load_columns(connection, project, np.array(ids, np.int32))
    kinds = dict(zip(ids, zip(columns.series, columns.units, strict=True), strict=True))
    shas = {commit.id: commit.sha for commit in branch.commits}
    failed = rows_among(connection, select(outcomes), outcomes.c.run_id, {c.run_id for c in moved if c.failure})
    messages = {(row.run_id, row.cell_id): row.message for row in failed}

    def particulars(cell: AlertCell) -> dict[str, Any]:
        if cell.series_id is None:
            return {"failure": cell.failure, "message": messages.get((cell.run_id, cell.cell_id))}
        series, unit = kinds[cell.series_id]
        return {
            **{name: getattr(cell, name) for name in ("series_id", "before", "after", "change")},
            "metric": series.metric,
            "timer": series.timer,
            "unit": unit,
            "interval": None if cell.low is None or cell.high is None else (cell.low, cell.high),
        }

    return [
        ChangedCell(
            params=matrix[cell.cell_id][0],
            provider=matrix[cell.cell_id][1],
            worse=cell.worse,
            lane=cell.lane,
            recovered_commit=shas.get(cell.recovered_commit_id or 0),
            **particulars(cell),
        )
        for cell in moved
    ]


def _side(
    connection: Connection, run_id: int, series_id: int | None
) -> tuple[CellEvidence, Fingerprint | None, dict[str, Any]]:
    """Also the series' fingerprint in that run, and the run's details."""
    measured = (measurements.c.run_id == runs.c.id) & (measurements.c.series_id == series_id)
    own = measurements.c["value", "samples", "sm_clock_mhz"]
    query = (
        select(*runs.c["document_id", "card", "details"], *own, fingerprints.c.content)
        .outerjoin_from(runs, measurements, measured)
        .outerjoin(fingerprints, fingerprints.c.id == measurements.c.fingerprint_id)
    )
    row = connection.execute(query.where(runs.c.id == run_id)).one()
    samples = unpack_samples(row.samples) or ([] if row.value is None else [row.value])
    fingerprint = Fingerprint.model_validate_json(row.content) if row.content else None
    evidence = CellEvidence(run=row.document_id, card=row.card, samples=samples, sm_clock_mhz=row.sm_clock_mhz)
    return evidence, fingerprint, row.details


def _candidates(connection: Connection, project: Project, shas: list[str]) -> list[Candidate]:
    query = select(*commits.c["sha", "message", "author"]).where(commits.c.project_id == project.id)
    rows = {row.sha: row for row in connection.execute(query.where(commits.c.sha.in_(shas)))}
    return [Candidate(**rows[sha]._mapping) for sha in shas]


def _is_unbroken(branch: Branch, alert: Alert) -> bool:
    """Whether each candidate is known to be the child of the one before."""
    parents = {commit.sha: commit.first_parent for commit in branch.between(alert.base_commit, alert.commit)}
    return all(parents.get(child) == parent for parent, child in pairwise([alert.base_commit, *alert.candidates]))
