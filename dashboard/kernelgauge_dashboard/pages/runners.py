"""The pages of agents and their jobs, and of the hosts and cards that have reported."""

from __future__ import annotations

from typing import get_args

from fastapi import Response

from kernelgauge_dashboard.rendering import ViewDep, project_router
from kernelgauge_dashboard.sorting import sorted_gpus
from kernelgauge_service.actions.agents import list_agents
from kernelgauge_service.actions.jobs.listing import JobStatus, get_job, list_jobs
from kernelgauge_service.app.dependencies import DatabaseDep, ProjectDep
from kernelgauge_service.app.parameters import PathId
from kernelgauge_service.catalog.commits import known_commits
from kernelgauge_service.paging import Paging
from kernelgauge_service.runs.activity import list_cards, list_gpus

router = project_router()

_MOST_CARDS = 30  # of one model: a CI service hands out a new host for every job
_JOBS = 25


@router.get("/runners")
def runners_page(
    view: ViewDep,
    project: ProjectDep,
    database: DatabaseDep,
    status: JobStatus | None = None,
    cursor: str | None = None,
) -> Response:
    with database.read() as connection:
        cards = list_cards(connection, project)
        cards.sort(key=lambda card: card.last_run.measured_at or card.last_run.received_at, reverse=True)
        jobs = list_jobs(connection, project, Paging(_JOBS, cursor), [status] if status else [])
        return view.render(
            "runners.html",
            gpus=sorted_gpus(list_gpus(connection, project)),
            cards=cards,
            most_cards=_MOST_CARDS,
            agents=list_agents(connection, project),
            jobs=jobs,
            status=status,
            statuses=get_args(JobStatus),
            known_commits=known_commits(connection, project, (s for job in jobs.items for s in (job.commit, job.base))),
        )


@router.get("/jobs/{job_id}")
def job_page(view: ViewDep, project: ProjectDep, database: DatabaseDep, job_id: PathId) -> Response:
    with database.read() as connection:
        job = get_job(connection, project, job_id)
        known = known_commits(connection, project, (job.commit, job.base))
    return view.render("job.html", job=job, known_commits=known)
