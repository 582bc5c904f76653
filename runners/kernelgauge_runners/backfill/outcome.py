"""What a backfill found: the server's alerts for its range and benchmarks, and the changes that have none."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from kernelgauge.compare.descriptions import describe_effect, describe_extent, describe_slice
from kernelgauge.detection.detector import Change
from kernelgauge.detection.history import Columns
from kernelgauge_runners.backfill.server import Json
from kernelgauge_runners.backfill.session import Ending, Session


@dataclass(frozen=True)
class Finding:
    """A change of one benchmark. It lies in one of the `candidates` commits up to `commit`."""

    kind: str
    status: str
    benchmark: str
    summary: str
    commit: str
    subject: str
    base_commit: str
    candidates: int
    recovered_commit: str | None = None
    alert: str | None = None


@dataclass(frozen=True)
class LeftOut:
    """A benchmark that gave no value at some measured `commits`, oldest first. The `reason` is the newest one's."""

    benchmark: str
    commits: list[str]
    reason: str | None


@dataclass(frozen=True)
class Outcome:
    """A backfill on one GPU model. `measured` are the commits with results, of which `new_runs` are this call's.

    `skipped` says why other commits have none.
    """

    gpu: str | None
    ending: Ending
    commits: int
    measured: list[str]
    new_runs: int
    skipped: dict[str, str]
    left_out: list[LeftOut]
    findings: list[Finding]
    url: str | None


def conclude(session: Session, ending: Ending) -> Outcome:
    shas, server = session.line.shas, session.server
    gpu = session.first[0].device.model if session.first else None
    alerts = server.alerts(gpu) if server and gpu else None
    findings = list(_from_alerts(session, alerts or []))
    known = {(one.benchmark, sha) for one in findings for sha in (one.commit, one.recovered_commit)}
    _, columns, changes, _ = session.search.analyse()
    findings += [
        _from_change(session, columns, change)
        for change in changes
        if (change.benchmark, shas[change.commit]) not in known and (change.confirmed or alerts is None)
    ]
    return Outcome(
        gpu=gpu,
        ending=ending,
        commits=len(shas),
        measured=[shas[position] for position in session.search.measured],
        new_runs=sum(shas[position] not in session.skipped for position in session.new_tries),
        skipped=session.skipped,
        left_out=list(_left_out(session)),
        findings=sorted(findings, key=lambda one: (-shas.index(one.commit), one.benchmark)),
        url=server.client.dashboard_url if server and alerts is not None else None,
    )


def _left_out(session: Session) -> Iterator[LeftOut]:
    given, measured = session.search.benchmarks, session.search.measured
    for name in sorted({name for name, _ in session.reasons}.union(*given.values())):
        if lacking := [position for position in measured if name not in given[position]]:
            shas = [session.line.shas[position] for position in lacking]
            yield LeftOut(name, shas, session.reasons.get((name, lacking[-1])))


def _from_alerts(session: Session, alerts: list[Json]) -> Iterator[Finding]:
    subjects = dict(zip(session.line.shas[1:], session.line.subjects[1:], strict=True))
    shared = ("kind", "status", "benchmark", "summary", "commit", "base_commit", "recovered_commit")
    measured = set[str]().union(*session.search.benchmarks.values())
    for alert in alerts:
        if alert["commit"] in subjects and alert["benchmark"] in measured:
            own = {"subject": subjects[alert["commit"]], "candidates": len(alert["candidates"]), "alert": alert["id"]}
            yield Finding(**{name: alert[name] for name in shared}, **own)


def _from_change(session: Session, columns: Columns, change: Change) -> Finding:
    worst, line = change.cells[0], session.line
    metric = columns.series[worst.series].metric
    alike = [at for at, one in enumerate(columns.series) if (one.benchmark, one.metric) == (change.benchmark, metric)]
    moved = {cell.series: cell.change for cell in change.cells if columns.series[cell.series].metric == metric}
    effect = describe_effect(worst.before, worst.after, worst.change, metric, columns.units[worst.series])
    matrix = [{"provider": columns.series[at].provider, **columns.series[at].params} for at in alike]
    where = describe_slice(matrix, [index for index, at in enumerate(alike) if at in moved])
    return Finding(
        kind="regression" if change.worse else "improvement",
        status="confirmed" if change.confirmed else "suspected",
        benchmark=change.benchmark,
        summary=f"{describe_extent(list(moved.values()))}{effect} {where}",
        commit=line.shas[change.commit],
        subject=line.subjects[change.commit],
        base_commit=line.shas[change.base_commit],
        candidates=change.commit - change.base_commit,
    )
