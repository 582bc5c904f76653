"""The routes that agents use, and the list of agents."""

from __future__ import annotations

from datetime import timedelta

from fastapi import APIRouter
from pydantic import BaseModel

from kernelgauge.jobs import LEASE_SECONDS, Heartbeat, Lease, LeaseRequest, Registration, Report
from kernelgauge_service.access.roles import Permission
from kernelgauge_service.access.rules import CallerDep, needs
from kernelgauge_service.agents.listing import AgentInfo, list_agents
from kernelgauge_service.agents.registry import note_departure, note_sign_of_life, own_agent, register_agent
from kernelgauge_service.dependencies import PROJECT_PATH, DatabaseDep, ProjectDep
from kernelgauge_service.investigations.dispatcher import DispatcherDep
from kernelgauge_service.jobs.leasing import finish_attempt, lease_job, next_job, renew_lease, take_back
from kernelgauge_service.jobs.tables import job_attempts
from kernelgauge_service.jobs.triggering import name_gpus
from kernelgauge_service.paging import Page, PagingDep
from kernelgauge_service.parameters import PathId
from kernelgauge_service.projects import changing, ensure_project
from kernelgauge_service.storage.columns import now
from kernelgauge_service.storage.tables import runs
from kernelgauge_service.verdicts.analysis.queue import pending_gpus

router = APIRouter(prefix=PROJECT_PATH, tags=["agents"])

_AS_AGENT = [needs(Permission.LEASE_JOBS)]
_ATTEMPT = "/jobs/{job_id}/attempts/{attempt}"
_NOTED_EVERY = timedelta(seconds=LEASE_SECONDS / 6)  # an idle agent asks far more often, and a write is dear


class Registered(BaseModel):
    id: int


@router.get("/agents", dependencies=[needs(Permission.READ)])
def get_agent_list(project: ProjectDep, database: DatabaseDep, paging: PagingDep) -> Page[AgentInfo]:
    """The agents that are online, and then those that were within the last week."""
    with database.read() as connection:
        page, cursor = paging.cut(list_agents(connection, project), key=lambda agent: agent.id)
    return Page(items=page, next=cursor)


@router.post("/agents", status_code=201, dependencies=_AS_AGENT)
def post_agent(project: str, body: Registration, caller: CallerDep, database: DatabaseDep) -> Registered:
    """Register an agent with its cards."""
    with changing(database, project) as connection:
        found = ensure_project(connection, project)
        name_gpus(connection, found, {card.gpu for card in body.cards})
        return Registered(id=register_agent(connection, found, caller, body))


@router.delete("/agents/{agent_id}", status_code=204, dependencies=_AS_AGENT)
def delete_agent(agent_id: PathId, project: ProjectDep, caller: CallerDep, database: DatabaseDep) -> None:
    """Go offline."""
    with changing(database, project.name) as connection:
        note_departure(connection, own_agent(connection, project, caller, agent_id).id)
        take_back(connection, project, job_attempts.c.agent_id == agent_id)


@router.post("/agents/{agent_id}/lease", dependencies=_AS_AGENT)
def post_lease(
    agent_id: PathId,
    body: LeaseRequest,
    project: ProjectDep,
    caller: CallerDep,
    database: DatabaseDep,
    dispatcher: DispatcherDep,
) -> Lease:
    """Take the most urgent job for one of these GPU models, if there is one."""
    with database.read() as connection:
        agent = own_agent(connection, project, caller, agent_id)
        more = bool(pending_gpus(connection, runs.c.project_id == project.id))
    if now() - agent.seen_at > _NOTED_EVERY:
        with database.write() as connection:
            note_sign_of_life(connection, agent_id)
    dispatcher.tend(project)  # here and now, so that an agent that drains the queue misses no next step
    with database.read() as connection:
        if next_job(connection, project, agent, body.gpus) is None:
            return Lease(order=None, more=more or bool(pending_gpus(connection, runs.c.project_id == project.id)))
    with changing(database, project.name) as connection:
        return Lease(order=lease_job(connection, project, agent, body.gpus), more=True)


@router.post(f"{_ATTEMPT}/heartbeat", status_code=204, dependencies=_AS_AGENT)
def post_heartbeat(
    job_id: PathId, attempt: PathId, body: Heartbeat, project: ProjectDep, caller: CallerDep, database: DatabaseDep
) -> None:
    """Keep a lease. 409 means that the job was cancelled or has gone to another agent."""
    with changing(database, project.name) as connection:
        renew_lease(connection, project, caller, job_id, attempt, body)


@router.post(f"{_ATTEMPT}/report", status_code=204, dependencies=_AS_AGENT)
def post_report(
    job_id: PathId,
    attempt: PathId,
    body: Report,
    project: ProjectDep,
    caller: CallerDep,
    database: DatabaseDep,
    dispatcher: DispatcherDep,
) -> None:
    """End an attempt."""
    with changing(database, project.name) as connection:
        finish_attempt(connection, project, caller, job_id, attempt, body)
    dispatcher.tend(project)
