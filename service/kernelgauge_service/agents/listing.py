"""Agents as the API and the dashboard show them."""

from __future__ import annotations

from datetime import datetime, timedelta

from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from kernelgauge.jobs import AgentCard
from kernelgauge_service.agents.registry import find_agents
from kernelgauge_service.agents.tables import agents
from kernelgauge_service.jobs.tables import job_attempts
from kernelgauge_service.projects import Project
from kernelgauge_service.storage.columns import now

_REMEMBERED = timedelta(days=7)


class AgentInfo(BaseModel):
    id: int
    name: str
    version: str
    online: bool
    cards: list[AgentCard]
    jobs: list[int] = Field(description="Those that it has leased now.")
    registered_at: datetime
    seen_at: datetime


def list_agents(connection: Connection, project: Project) -> list[AgentInfo]:
    """Those that are online, and then for each other name the last that was seen within a week."""
    recent = find_agents(connection, project, agents.c.seen_at > now() - _REMEMBERED)
    online = [agent for agent in recent if agent.online]
    names = {agent.name for agent in online}
    gone = {agent.name: agent for agent in recent if agent.name not in names}
    query = select(*job_attempts.c["agent_id", "job_id"]).where(job_attempts.c.outcome.is_(None))
    leases = connection.execute(query.order_by(job_attempts.c.job_id)).all()
    return [
        AgentInfo(**vars(agent), online=agent.online, jobs=[job for holder, job in leases if holder == agent.id])
        for agent in sorted([*online, *gone.values()], key=lambda agent: (not agent.online, agent.name, agent.id))
    ]
