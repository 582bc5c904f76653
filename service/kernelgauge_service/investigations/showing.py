"""An alert's investigation, step by step."""

from __future__ import annotations

from sqlalchemy import Connection

from kernelgauge_service.investigations.cases import find_cases, load_steps
from kernelgauge_service.investigations.course import reason_to_wait
from kernelgauge_service.investigations.models import Investigation, Step
from kernelgauge_service.jobs.listing import describe_jobs
from kernelgauge_service.projects import Project
from kernelgauge_service.verdicts.alerts.tables import alerts


def get_investigation(connection: Connection, project: Project, alert_id: str) -> Investigation | None:
    (case,) = find_cases(connection, project, alerts.c.id == alert_id)
    if case.started_at is None:
        return None
    rows = load_steps(connection, alert_id)
    jobs = describe_jobs(connection, project, [row.job_id for row in rows])
    steps = [Step(**row._mapping, job=job.id, gpu_seconds=job.gpu_seconds) for row, job in zip(rows, jobs, strict=True)]
    known = {"verdict": case.verdict, "steps": steps, "started_at": case.started_at, "ended_at": case.ended_at}
    if case.ended_at:
        return Investigation(state="ended", summary=case.conclusion, **known)
    if steps and steps[-1].finding is None and jobs[-1].agent_online:
        doing = f"{steps[-1].commit[:10]} is being compared with {steps[-1].base[:10]}."
        return Investigation(state="bisecting" if case.verdict else "confirming", summary=doing, **known)
    awaited = reason_to_wait(connection, project, case) or "its next job"
    return Investigation(state="waiting", summary=f"It waits for {awaited}.", **known)
