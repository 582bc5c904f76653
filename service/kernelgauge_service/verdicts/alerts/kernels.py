"""An alert's kernels on both sides of its step, and the diagnosis of why they got slower."""

from __future__ import annotations

from typing import NamedTuple

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, select

from kernelgauge.compare.descriptions import describe_effect, of_another_series
from kernelgauge.detection.alerts import AlertCell
from kernelgauge.diagnosis.diagnosis import Diagnosis, diagnose, is_diagnosable
from kernelgauge.diagnosis.kernels import Evidence, Kernel, match_kernels
from kernelgauge.document.schema import KernelLaunch
from kernelgauge_service.runs.results import load_fingerprinted
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import explanations, jobs, runs, series
from kernelgauge_service.verdicts.alerts.listing import Alert


class TimedKernel(KernelLaunch):
    short_name: str
    share: float | None = Field(description="Of the call's time.")


class KernelPair(BaseModel):
    """A kernel before the change, and the one that does its work after it. An added kernel has no `before`."""

    before: TimedKernel | None
    after: TimedKernel | None


class Slowdown(NamedTuple):
    """The worst of an alert's series that times the kernels. `leads` if it is the worst of all."""

    cell: AlertCell
    effect: str
    leads: bool
    evidence: tuple[Evidence, Evidence] | None


def worst_slowdown(connection: Connection, moved: list[AlertCell]) -> Slowdown | None:
    """An extra copy may cost more memory than time, so this need not be the first of `moved`."""
    worse = {cell.series_id for cell in moved if cell.worse and cell.series_id}
    found = rows_among(connection, select(*series.c["id", "metric", "timer", "unit"]), series.c.id, worse)
    timed = {row.id: row for row in found if is_diagnosable(row.metric, row.timer)}
    if (cell := next((cell for cell in moved if cell.worse and cell.series_id in timed), None)) is None:
        return None
    row = timed[cell.series_id]
    effect = describe_effect(cell.before, cell.after, cell.change, row.metric, row.unit)
    return Slowdown(cell, effect, cell == moved[0], load_evidence(connection, cell))


def load_evidence(connection: Connection, cell: AlertCell) -> tuple[Evidence, Evidence] | None:
    """That of the runs on either side of the step, if both have some, recorded by the same revision of the timer."""
    run_ids, series_id = (cell.base_run_id, cell.run_id), cell.series_id or 0
    before, after = (Evidence.of(load_fingerprinted(connection, run, [series_id]).values()) for run in run_ids)
    if not (before and after):
        return None
    timer = connection.scalar(select(series.c.timer).where(series.c.id == series_id))
    revisions = connection.scalars(select(runs.c.details["timer_revisions"]).where(runs.c.id.in_(run_ids)))
    return (before, after) if len({(own or {}).get(timer, 1) for own in revisions}) == 1 else None


def diagnose_alert(connection: Connection, alert: Alert, slowdown: Slowdown | None) -> Diagnosis | None:
    """An agent's, which compares only the culprit with its parent and may have counters, or else the runs'."""
    if slowdown is None:
        return None
    query = select(explanations.c.diagnosis).join_from(explanations, jobs).where(explanations.c.alert_id == alert.id)
    if stored := connection.scalar(query.where(*explaining(alert.id, alert.base_commit, alert.commit))):
        found: Diagnosis | None = Diagnosis.model_validate(stored)
    else:
        found = diagnose(*slowdown.evidence, slowdown.cell.slowdown) if slowdown.evidence else None
    return of_another_series(found, slowdown.effect) if found and not slowdown.leads else found


def explaining(alert_id: str, base: str, commit: str) -> list[ColumnElement[bool]]:
    """Conditions on `jobs`. An explanation holds only while its alert stands on the commits that it compared."""
    return [jobs.c.alert_id == alert_id, jobs.c.kind == "explain", jobs.c.base == base, jobs.c.commit == commit]


def pair_kernels(before: Evidence, after: Evidence) -> list[KernelPair]:
    pairs = match_kernels(before, after).longest_first()
    return [KernelPair(before=_describe(old), after=_describe(new)) for old, new in pairs]


def _describe(kernel: Kernel | None) -> TimedKernel | None:
    return TimedKernel(**dict(kernel.launch), short_name=kernel.name, share=kernel.share) if kernel else None
