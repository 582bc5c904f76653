"""Explains one alert: its cells, its candidate commits, what else changed, and how to measure it again."""

from __future__ import annotations

import shlex
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from kernelgauge.compare.descriptions import Difference, environment_differences, fingerprint_differences, rank_axes
from kernelgauge.compare.outcomes import is_crash
from kernelgauge.detection.alerts import AlertCell
from kernelgauge.diagnosis.diagnosis import Diagnosis
from kernelgauge.document.cells import Cell, Params, Scalar, filter_terms
from kernelgauge_service.catalog.benchmarks import parse_params
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.runs.history import Branch, load_branch
from kernelgauge_service.runs.series import load_columns
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import cells, commits, measurements, outcomes, runs
from kernelgauge_service.storage.vectors import unpack_samples
from kernelgauge_service.verdicts.alerts.kernels import (
    KernelPair,
    diagnose_alert,
    load_evidence,
    pair_kernels,
    worst_slowdown,
)
from kernelgauge_service.verdicts.alerts.listing import Alert, describe_alerts, get_alert_headers, load_cells
from kernelgauge_service.verdicts.alerts.other_gpus import OtherGpu, on_other_gpus
from kernelgauge_service.verdicts.alerts.triage import TriageDecision, triage_history

_CPU_TIMER = "cpu-wall"
_RETIMER = "cupti-cold"


class ChangedCell(BaseModel):
    """A series that moved, or a cell that failed: then it has a `failure` and no series or values."""

    params: Params
    provider: str
    worse: bool
    recovered_commit: str | None
    lane: str | None = None
    failure: str | None = None
    message: str | None = None
    series_id: int | None = None
    metric: str | None = None
    timer: str | None = None
    unit: str | None = None
    before: float | None = None
    after: float | None = None
    change: float | None = None
    interval: tuple[float, float] | None = Field(default=None, description="95%, for `change`.")


class Candidate(BaseModel):
    sha: str
    message: str | None
    author: str | None


class CellEvidence(BaseModel):
    """The worst cell's last run before the change, or its first run after."""

    run: str
    card: str | None
    samples: list[float]
    sm_clock_mhz: float | None = Field(description="The clock that the timed calls really had.")


class ExplainedAlert(Alert):
    """An alert with the evidence from stored runs."""

    cells: list[ChangedCell] = Field(description="Worst first.")
    axes: list[str] = Field(description="The params that vary, first the one that explains the change best.")
    candidate_commits: list[Candidate] = Field(description="`candidates` with their messages.")
    candidates_complete: bool = Field(description="False if the range may hold commits that are not listed.")
    before: CellEvidence
    after: CellEvidence
    slowest_cell: ChangedCell | None = Field(description="The worst that times the kernels, if such a one got worse.")
    diagnosis: Diagnosis | None = Field(description="Of `slowest_cell`, if both sides have recorded its kernels.")
    kernels: list[KernelPair] = Field(description="Of `slowest_cell`, or else of the worst cell. The longest first.")
    fingerprint_changes: list[Difference] = Field(description="Of the same cell.")
    environment_changes: list[Difference]
    other_gpus: list[OtherGpu]
    command: str | None = Field(description="Measures the worst cell again, if the run said where it came from.")
    triage_history: list[TriageDecision] = Field(description="Oldest first.")


def explain_alert(connection: Connection, project: Project, alert_id: str) -> ExplainedAlert:
    headers = get_alert_headers(connection, project, [alert_id])
    branch = load_branch(connection, project, headers[0].branch)
    (alert,) = describe_alerts(connection, headers, {branch.name: branch})
    moved = load_cells(connection, alert_id)
    worst = moved[0]
    query = select(*cells.c["id", "params", "provider"]).where(
        cells.c.project_id == project.id, cells.c.benchmark == alert.benchmark
    )
    matrix = {row[0]: (parse_params(row[1]), row[2]) for row in connection.execute(query.order_by(cells.c.id))}
    described = _describe_cells(connection, project, moved, matrix, branch)
    moved_ids = {cell.cell_id for cell in moved if cell.worse == worst.worse}
    before, old_details = _samples(connection, worst.base_run_id, worst.series_id)
    after, details = _samples(connection, worst.run_id, worst.series_id)
    slowdown = worst_slowdown(connection, moved)
    evidence = slowdown.evidence if slowdown else load_evidence(connection, worst)
    return ExplainedAlert(
        **dict(alert),
        cells=described,
        axes=rank_axes([params for params, _ in matrix.values()], [i for i, c in enumerate(matrix) if c in moved_ids]),
        candidate_commits=_candidates(connection, project, alert.candidates),
        candidates_complete=_is_unbroken(branch, alert),
        before=before,
        after=after,
        slowest_cell=described[moved.index(slowdown.cell)] if slowdown else None,
        diagnosis=diagnose_alert(connection, alert, slowdown),
        kernels=pair_kernels(*evidence) if evidence else [],
        fingerprint_changes=fingerprint_differences(*(side.fingerprint for side in evidence)) if evidence else [],
        environment_changes=environment_differences(old_details.get("environment", {}), details.get("environment", {})),
        other_gpus=on_other_gpus(connection, project, alert, worst, branch),
        command=repeat_command(details.get("origin", {}), alert.benchmark, described[0]),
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


def _samples(connection: Connection, run_id: int, series_id: int | None) -> tuple[CellEvidence, dict[str, Any]]:
    """A series' samples in one run, and the run's details."""
    measured = (measurements.c.run_id == runs.c.id) & (measurements.c.series_id == series_id)
    own = measurements.c["value", "samples", "sm_clock_mhz"]
    query = select(*runs.c["document_id", "card", "details"], *own).outerjoin_from(runs, measurements, measured)
    row = connection.execute(query.where(runs.c.id == run_id)).one()
    samples = unpack_samples(row.samples) or ([] if row.value is None else [row.value])
    evidence = CellEvidence(run=row.document_id, card=row.card, samples=samples, sm_clock_mhz=row.sm_clock_mhz)
    return evidence, row.details


def _candidates(connection: Connection, project: Project, shas: list[str]) -> list[Candidate]:
    query = select(*commits.c["sha", "message", "author"]).where(commits.c.project_id == project.id)
    rows = {row.sha: row for row in connection.execute(query.where(commits.c.sha.in_(shas)))}
    return [Candidate(**rows[sha]._mapping) for sha in shas]


def _is_unbroken(branch: Branch, alert: Alert) -> bool:
    """Whether each candidate is known to be the child of the one before."""
    parents = {commit.sha: commit.first_parent for commit in branch.between(alert.base_commit, alert.commit)}
    return all(parents.get(child) == parent for parent, child in pairwise([alert.base_commit, *alert.candidates]))


def repeat_command(origin: dict[str, Any], benchmark: str, cell: ChangedCell) -> str | None:
    """The command that measures an alert's cell again in the same series, if the run's `origin` names its source."""
    sources = origin.get("sources", {}).get(benchmark, "").splitlines()
    if not sources or any(one.startswith("-") for one in sources) or origin["command"] not in ("run", "capture"):
        return None
    timer, terms = cell.timer or "", {"provider": cell.provider, **cell.params}
    if origin["command"] == "capture":
        # One capture can hold both sweeps, and a series' timer says which was its own. A failed cell has no timer.
        quick = timer.endswith("quick") if cell.series_id else origin.get("quick")
        flags = ["--quick" if quick else "--full", *(["--retime"] if timer.startswith(_RETIMER) else [])]
        if is_crash(Cell(benchmark, cell.params, cell.provider), cell.failure or "ok"):  # no filter would select it
            return shlex.join(["kernelgauge", "capture", *sources, *flags])
    else:
        terms = {"benchmark": benchmark, **terms}  # a capture names its reports only after it has filtered them
        flags = ["--quick"] if origin.get("quick") else []  # a quick value need not be in the full matrix
        flags += ["--device", "cpu"] if timer == _CPU_TIMER else ["--timer", timer] if timer else []
    return shlex.join(["kernelgauge", origin["command"], *sources, *flags, "--filter", ", ".join(filter_terms(terms))])
