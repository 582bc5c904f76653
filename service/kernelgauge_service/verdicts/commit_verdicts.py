"""A commit's verdict on each GPU model: from its alerts on a tracked branch, and elsewhere from a comparison."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial

from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from kernelgauge.compare.gate import UNSETTLED, judge_items
from kernelgauge.compare.gate_text import gap_sentence
from kernelgauge.compare.report import Report, Summary, Verdict
from kernelgauge.document.schema import FAILED_STATUSES
from kernelgauge.document.shards import ShardGroup, join_shards
from kernelgauge_service.catalog.gpus import Gpu
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.runs.cache import ProjectCache
from kernelgauge_service.runs.history import Branch
from kernelgauge_service.runs.lineage import CommitRuns, default_base, lineage_of, measured_runs
from kernelgauge_service.runs.refs import CommitRef
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import measurements, outcomes, pending_analyses, runs
from kernelgauge_service.verdicts.alerts.listing import AlertFilter, AlertHeader, find_alert_headers
from kernelgauge_service.verdicts.compare import compare_commits

_MOST_REASONS = 5
_WORST_FIRST: tuple[Verdict, ...] = ("failed", "regressed", "suspected", "improved", "clean")


class GpuVerdict(BaseModel):
    gpu: str
    verdict: Verdict = Field(
        description="On a tracked branch it follows the commit's alerts, even recovered ones, and elsewhere the gate."
        " `unknown`: measured, but with no baseline, all tainted, or not yet analysed."
    )
    run_count: int = 0
    analysed: bool = True
    shards: list[ShardGroup] = []
    complete: bool = Field(default=True, description="False while a shard is missing.")
    alerts: list[str] = Field(default=[], description="The ids of those that decide the verdict.")
    base: str | None = Field(
        default=None, description="The commit that it was compared with. Not in a tracked branch's list."
    )
    summary: Summary | None = Field(default=None, description="Of that comparison.")
    notes: list[str] = []


_verdict_cache: ProjectCache[GpuVerdict] = ProjectCache(size=256)


def verdicts_on_branch(
    connection: Connection, project: Project, branch: Branch, gpus: Sequence[Gpu], commit_ids: Collection[int]
) -> dict[int, list[GpuVerdict]]:
    """The verdicts of a tracked branch's commits, by commit id. Each follows from the commit's worst alert."""
    measured = measured_runs(connection, project, commit_ids)
    on_branch = {run.id for i in commit_ids for run in branch.commits[branch.position_of_id[i]].runs}
    states = _states(connection, on_branch)
    pending = set(connection.scalars(select(pending_analyses.c.run_id).where(~pending_analyses.c.silent)))
    headers: dict[tuple[int, int], list[AlertHeader]] = defaultdict(list)
    for header in find_alert_headers(connection, project, AlertFilter(branch=branch.name)):
        if not header.muted and header.triage != "noise" and header.cause != "method":
            headers[header.commit_id, header.gpu_id].append(header)

    def judge(gpu: Gpu, found: CommitRuns | None, alerts: list[AlertHeader]) -> GpuVerdict:
        run_ids = [run.id for run in found.runs if run.id in on_branch] if found else []
        words = {_verdict_of(alert) for alert in alerts}
        worst, ids = next((word for word in _WORST_FIRST if word in words), None), [alert.id for alert in alerts]
        if not found or not run_ids:  # a bisection may have named it all the same
            return GpuVerdict(gpu=gpu.name, verdict=worst or "not measured", alerts=ids)
        analysed = pending.isdisjoint(run_ids)
        verdict = worst or _without_alerts({states[run_id] for run_id in run_ids}, analysed)
        return _verdict(gpu, verdict, found, run_count=len(run_ids), analysed=analysed, alerts=ids)

    return {i: [judge(gpu, measured.get((i, gpu.id)), headers[i, gpu.id]) for gpu in gpus] for i in commit_ids}


def verdicts_off_branch(
    connection: Connection, project: Project, branches: Sequence[Branch], gpus: Sequence[Gpu], commit: CommitRef
) -> list[GpuVerdict]:
    """The verdicts of a commit on no tracked branch. Each follows from a comparison with its base."""
    measured = measured_runs(connection, project, [commit.id])
    verdicts = []
    for gpu in gpus:
        if (found := measured.get((commit.id, gpu.id))) is None:
            verdicts.append(GpuVerdict(gpu=gpu.name, verdict="not measured"))
            continue
        base = default_base(connection, project, branches, commit, [found])
        lineage = lineage_of(connection, project, branches, base) if base else None
        inputs = (found, base, lineage and lineage.digest(gpu.id))
        judge = partial(_compared, connection, project, gpu, commit, found)
        verdicts.append(_verdict_cache.get(connection, project, (commit.id, gpu.id), inputs, judge))
    return verdicts


def with_comparison(connection: Connection, project: Project, commit: CommitRef, by_alerts: GpuVerdict) -> GpuVerdict:
    """Add a comparison to a verdict from alerts, so that a commit's page is not clean where the gate would fail."""
    if not by_alerts.run_count:
        return by_alerts
    report = compare_commits(connection, project, None, commit.sha, gpu=by_alerts.gpu)
    compared = _fields_from(report, by_alerts.gpu)
    if by_alerts.verdict in ("clean", "improved") and report.verdict in ("failed", "regressed", "unknown"):
        compared["verdict"] = "suspected" if report.verdict == "regressed" else report.verdict
    return by_alerts.model_copy(update=compared)


def _compared(connection: Connection, project: Project, gpu: Gpu, commit: CommitRef, found: CommitRuns) -> GpuVerdict:
    report = compare_commits(connection, project, None, commit.sha, gpu=gpu.name)
    return _verdict(gpu, report.verdict, found, run_count=len(found.runs), **_fields_from(report, gpu.name))


def _fields_from(report: Report, gpu: str) -> dict[str, object]:
    """The fields of a `GpuVerdict` that come from a comparison. The notes begin with why it has no answer."""
    findings, gaps = judge_items(gpu, report.items) if report.verdict == "unknown" else ([], [])
    reasons = [gap_sentence(gap, str) for gap in gaps if gap.benchmark is not None]
    reasons += [
        f"Not judged: {f.benchmark}, {f.summary} ({f.cells[0].note})." for f in findings if f.standing in UNSETTLED
    ]
    if len(reasons) > _MOST_REASONS:
        reasons[_MOST_REASONS:] = [f"And {len(reasons) - _MOST_REASONS:,} more."]
    return {"base": report.base and report.base.commit, "summary": report.summary, "notes": [*reasons, *report.notes]}


def _verdict(gpu: Gpu, verdict: Verdict, found: CommitRuns, **more: object) -> GpuVerdict:
    shards = join_shards(found.shards)
    complete = not any(group.missing for group in shards)
    return GpuVerdict.model_validate(
        {"gpu": gpu.name, "verdict": verdict, "shards": shards, "complete": complete, **more}
    )


def _verdict_of(alert: AlertHeader) -> Verdict:
    if alert.kind == "failure":
        return "failed"
    if alert.kind == "regression":
        return "suspected" if alert.status == "suspected" else "regressed"
    return "clean" if alert.status == "suspected" else "improved"


def _without_alerts(states: set[Verdict], analysed: bool) -> Verdict:
    if "clean" in states:
        return "clean" if analysed else "unknown"
    return "failed" if "failed" in states else "unknown" if "unknown" in states else "not measured"


def _states(connection: Connection, run_ids: Collection[int]) -> dict[int, Verdict]:
    """The best verdict that each run could have, so that a run with no untainted value does not pass as clean."""
    value = (
        select(measurements.c.series_id).where(measurements.c.run_id == runs.c.id).order_by(measurements.c.series_id)
    )
    failure = select(outcomes.c.cell_id).where(outcomes.c.run_id == runs.c.id, outcomes.c.status.in_(FAILED_STATUSES))
    states: dict[int, Verdict] = dict.fromkeys(run_ids, "not measured")
    probes = (("clean", value.where(measurements.c.tainted.is_(None))), ("failed", failure), ("unknown", value))
    for state, probe in probes:
        query = select(runs.c.id).where(probe.limit(1).scalar_subquery().is_not(None))
        undecided = [run_id for run_id in states if states[run_id] == "not measured"]
        states.update({row.id: state for row in rows_among(connection, query, runs.c.id, undecided)})
    return states
