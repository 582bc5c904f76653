"""Hands jobs to agents, and takes them back.

Only a job's open attempt can change it, so a late answer from an agent that lost the job changes nothing.
"""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, exists, func, insert, or_, select, update

from kernelgauge.document.schema import RunDocument
from kernelgauge.jobs import LEASE_SECONDS, LOG_TAIL, Explanation, Heartbeat, Order, Progress, Report
from kernelgauge_service.actions.agents import Agent, belongs_to, mark_seen, online_agents
from kernelgauge_service.actions.jobs.listing import AttemptOutcome, JobStatus, job_row
from kernelgauge_service.actions.jobs.queue import end_job
from kernelgauge_service.catalog.access import Caller
from kernelgauge_service.catalog.gpus import GpuNames
from kernelgauge_service.catalog.projects import Project, get_project, project_transaction
from kernelgauge_service.errors import RefusalError
from kernelgauge_service.runs.ingest import StoredRun, insert_run
from kernelgauge_service.storage.database import Database
from kernelgauge_service.storage.tables import agents, explanations, job_attempts, jobs, now

_MOST_ATTEMPTS = 3
_COUNTED: tuple[AttemptOutcome, ...] = ("error", "lost")
# So that a broken agent does not use up a job's attempts before another asks.
_PAUSE_AFTER_ERROR = timedelta(seconds=30)

IS_LEASE = job_attempts.c.outcome.is_(None)


def next_job(connection: Connection, project: Project, agent: Agent, gpus: Collection[str]) -> tuple[int, str] | None:
    """The job that the agent would get, and the agent's own name for its GPU model."""
    own_name = GpuNames(connection, project)
    free = {own_name(gpu): gpu for gpu in agent.gpus.intersection(gpus)}
    free |= {alias: free[name] for alias, name in own_name.spellings.items() if name in free}
    just_failed = (job_attempts.c.outcome == "error") & (job_attempts.c.seen_at > now() - _PAUSE_AFTER_ERROR)
    passed_over = exists().where(
        job_attempts.c.job_id == jobs.c.id,
        job_attempts.c.agent_id == agent.id,
        or_(job_attempts.c.outcome == "refused", just_failed),
    )
    query = select(jobs.c.id, jobs.c.gpu).where(
        jobs.c.project_id == project.id, jobs.c.status == "queued", jobs.c.gpu.in_(free), ~passed_over
    )
    row = connection.execute(query.order_by(jobs.c.priority.desc(), jobs.c.id).limit(1)).first()
    return (row.id, free[row.gpu]) if row else None


def lease_job(connection: Connection, project: Project, agent: Agent, gpus: Collection[str]) -> Order | None:
    """Start an attempt at the agent's next job, if there is one."""
    if (found := next_job(connection, project, agent, gpus)) is None:
        return None
    job, time = job_row(connection, project, found[0]), now()
    number = _count_attempts(connection, job.id) + 1
    blank = {"phase": "preparing", "gpu_seconds": 0, "log": "", "started_at": time}
    connection.execute(
        insert(job_attempts).values(job_id=job.id, number=number, agent_id=agent.id, **blank, **_renewal(time))
    )
    connection.execute(update(jobs).where(jobs.c.id == job.id).values(status="running", message=None))
    return Order(
        **{**job._mapping, "job": job.id, "attempt": number, "gpu": found[1], "explains": job.kind == "explain"}
    )


def renew_lease(
    connection: Connection, project: Project, caller: Caller, job_id: int, number: int, heartbeat: Heartbeat
) -> None:
    job, attempt = _own_attempt(connection, project, caller, job_id, number)
    _require_open(job, attempt)
    _note_progress(connection, attempt, heartbeat, phase=heartbeat.phase)


def finish_attempt(
    connection: Connection, project: Project, caller: Caller, job_id: int, number: int, report: Report
) -> None:
    """Record an agent's report, and end the job or queue it again."""
    job, attempt = _own_attempt(connection, project, caller, job_id, number)
    if attempt.outcome == report.outcome:
        return  # sent again, because the answer was lost
    _require_open(job, attempt)
    if report.outcome == "done" and job.base is None and job.run is None:
        raise RefusalError(422, f"Job {job_id} is not done until its run is posted.", field="outcome")
    _note_progress(connection, attempt, report, outcome=report.outcome, message=report.message)
    if report.outcome in ("done", "unbuildable"):
        kept = report.model_dump(mode="json", exclude={"log", "explanation"}, exclude_defaults=True)
        status: JobStatus = "succeeded" if report.outcome == "done" else "failed"
        end_job(connection, job_id, status, report.message, report=kept, failed_cells=report.failed_cells)
        if report.explanation and report.outcome == "done" and job.kind == "explain":
            _store_explanation(connection, job, report.explanation)
    else:
        _queue_again(connection, project, job, report.message)


def _store_explanation(connection: Connection, job: Row[Any], explanation: Explanation) -> None:
    """With the alert and not with the job, which outlives it."""
    connection.execute(delete(explanations).where(explanations.c.alert_id == job.alert_id))
    row = {"alert_id": job.alert_id, "job_id": job.id, **explanation.model_dump(mode="json")}
    connection.execute(insert(explanations).values(row))


def store_leased_run(
    database: Database,
    project_name: str,
    caller: Caller,
    job_id: int,
    number: int,
    document: RunDocument,
    content_hash: str,
) -> StoredRun:
    """Store an agent's run. The lease is checked in the same transaction, so it cannot end in between."""
    with project_transaction(database, project_name) as connection:
        project = get_project(connection, project_name)
        job = _accept_run(connection, project, caller, job_id, number, document)
        return insert_run(connection, project, document, content_hash, held=job.suites_from is not None)


def _accept_run(
    connection: Connection, project: Project, caller: Caller, job_id: int, number: int, document: RunDocument
) -> Row[Any]:
    """Record a run as the job's own, and return the job. A run that is not what the lease asks for is refused."""
    job, attempt = _own_attempt(connection, project, caller, job_id, number)
    _require_open(job, attempt)
    own_name = GpuNames(connection, project)
    purpose = "paired" if job.base else "pull_request" if job.pull_request else "history"
    asked = {
        "commit.sha": (job.commit, document.commit.sha),
        "device.name": (own_name(job.gpu), own_name(document.device.model)),
        "purpose": (purpose, document.purpose),
        "pull_request.number": (job.pull_request, document.pull_request and document.pull_request.number),
    }
    if job.suites_from:  # an agent that is too old to know the field would run the commit's own benchmarks
        asked["imported"] = (True, document.imported)
    for field, (wanted, sent) in asked.items():
        if wanted != sent:
            raise RefusalError(403, f"Job {job_id} asks for a run whose {field} is {wanted}, not {sent}.", field=field)
    connection.execute(update(jobs).where(jobs.c.id == job_id).values(run=document.id))
    posted = list(dict.fromkeys([*(attempt.runs or ()), document.id]))
    connection.execute(update(job_attempts).where(_is_attempt(job_id, number)).values(runs=posted))
    return job


def revoke_leases(connection: Connection, project: Project, *conditions: ColumnElement[bool]) -> None:
    """End the leases that meet conditions on `job_attempts`, because their agents are gone."""
    query = select(*job_attempts.c["job_id", "number"], agents.c.name).join_from(job_attempts, agents)
    for lease in connection.execute(query.where(agents.c.project_id == project.id, IS_LEASE, *conditions)).all():
        message = f"The agent {lease.name} stopped answering."
        connection.execute(
            update(job_attempts).where(_is_attempt(lease.job_id, lease.number)).values(outcome="lost", message=message)
        )
        _queue_again(connection, project, job_row(connection, project, lease.job_id), message)


def extend_leases(connection: Connection) -> None:
    """Give every lease its full time again."""
    connection.execute(update(job_attempts).where(IS_LEASE).values(expires_at=_renewal(now())["expires_at"]))


def _own_attempt(
    connection: Connection, project: Project, caller: Caller, job_id: int, number: int
) -> tuple[Row[Any], Row[Any]]:
    job = job_row(connection, project, job_id)
    query = select(*job_attempts.c["job_id", "number", "agent_id", "outcome", "runs"]).join_from(job_attempts, agents)
    query = query.where(_is_attempt(job_id, number), belongs_to(caller))
    if (attempt := connection.execute(query).first()) is None:
        raise RefusalError(403, f"This token did not lease attempt {number} of job {job_id}.")
    return job, attempt


def _require_open(job: Row[Any], attempt: Row[Any]) -> None:
    if attempt.outcome is not None:
        fate = "was cancelled" if attempt.outcome == "cancelled" else f"is no longer leased to attempt {attempt.number}"
        raise RefusalError(409, f"Job {job.id} {fate}.", code="lease_ended")


def _note_progress(connection: Connection, attempt: Row[Any], progress: Progress, **columns: Any) -> None:
    reported = {"log": progress.log[-LOG_TAIL:], "gpu_seconds": progress.gpu_seconds, "card": progress.card}
    own = _is_attempt(attempt.job_id, attempt.number)
    connection.execute(update(job_attempts).where(own).values(**reported, **_renewal(now()), **columns))
    mark_seen(connection, attempt.agent_id)


def _queue_again(connection: Connection, project: Project, job: Row[Any], message: str | None) -> None:
    """Queue a job again, or fail it if it has no attempts left or every agent that could take it has refused."""
    query = select(job_attempts.c.agent_id).where(job_attempts.c.job_id == job.id, job_attempts.c.outcome == "refused")
    refusers, own_name = set(connection.scalars(query)), GpuNames(connection, project)
    able = {agent.id for agent in online_agents(connection, project) if own_name(job.gpu) in map(own_name, agent.gpus)}
    if _count_attempts(connection, job.id, job_attempts.c.outcome.in_(_COUNTED)) >= _MOST_ATTEMPTS:
        end_job(connection, job.id, "failed", f"Gave up after {_MOST_ATTEMPTS} attempts. {message or ''}".strip())
    elif refusers and able <= refusers:
        end_job(connection, job.id, "failed", message)
    else:
        connection.execute(update(jobs).where(jobs.c.id == job.id).values(status="queued", message=message))


def _count_attempts(connection: Connection, job_id: int, *conditions: ColumnElement[bool]) -> int:
    return connection.execute(select(func.count()).where(job_attempts.c.job_id == job_id, *conditions)).scalar_one()


def _is_attempt(job_id: int, number: int) -> ColumnElement[bool]:
    return (job_attempts.c.job_id == job_id) & (job_attempts.c.number == number)


def _renewal(time: datetime) -> dict[str, datetime]:
    return {"seen_at": time, "expires_at": time + timedelta(seconds=LEASE_SECONDS)}
