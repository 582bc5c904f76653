"""Registers and lists agents, and tracks which are online with which GPU models."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, insert, select, update

from kernelgauge.jobs import LEASE_SECONDS, AgentCard, Registration
from kernelgauge_service.catalog.access import Caller
from kernelgauge_service.catalog.gpus import GpuNames
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.errors import NotFoundError
from kernelgauge_service.storage.tables import agents, job_attempts, now

_LISTED_FOR = timedelta(days=7)


@dataclass(frozen=True)
class Agent:
    """A registered agent. It is online until it leaves, or stays silent for as long as a lease lasts."""

    id: int
    name: str
    version: str
    cards: list[AgentCard]
    registered_at: datetime
    seen_at: datetime
    left_at: datetime | None

    @property
    def online(self) -> bool:
        return self.left_at is None and self.seen_at > _online_cutoff()

    @property
    def gpus(self) -> set[str]:
        return {card.gpu for card in self.cards}


class AgentInfo(BaseModel):
    id: int
    name: str
    version: str
    online: bool
    cards: list[AgentCard]
    jobs: list[int] = Field(description="Those that it has leased now.")
    registered_at: datetime
    seen_at: datetime


def register_agent(connection: Connection, project: Project, caller: Caller, registration: Registration) -> int:
    time = now()
    row = {"project_id": project.id, "token_id": caller.token and caller.token.id, "registered_at": time}
    added = insert(agents).values(**row, **registration.model_dump(), seen_at=time)
    return int(connection.execute(added.returning(agents.c.id)).scalar_one())


def own_agent(connection: Connection, project: Project, caller: Caller, agent_id: int) -> Agent:
    """The agent with this id, if the caller's token registered it."""
    if found := find_agents(connection, project, agents.c.id == agent_id, belongs_to(caller)):
        return found[0]
    raise NotFoundError(f"This token has registered no agent {agent_id} in {project.name}.", code="agent_not_found")


def belongs_to(caller: Caller) -> ColumnElement[bool]:
    """A condition on `agents`: the caller's token registered the agent."""
    return agents.c.token_id == (caller.token and caller.token.id)


def mark_seen(connection: Connection, agent_id: int) -> None:
    connection.execute(update(agents).where(agents.c.id == agent_id).values(seen_at=now()))


def mark_offline(connection: Connection, agent_id: int) -> None:
    connection.execute(update(agents).where(agents.c.id == agent_id).values(left_at=now()))


def find_agents(connection: Connection, project: Project, *conditions: ColumnElement[bool]) -> list[Agent]:
    """The agents that meet conditions on the `agents` table, oldest first."""
    query = select(*agents.c[tuple(Agent.__annotations__)]).where(agents.c.project_id == project.id, *conditions)
    return [
        Agent(**{**row, "cards": [AgentCard(**card) for card in row["cards"]]})
        for row in connection.execute(query.order_by(agents.c.id)).mappings()
    ]


def online_agents(connection: Connection, project: Project) -> list[Agent]:
    return find_agents(connection, project, is_online())


def online_gpus(connection: Connection, project: Project) -> set[str]:
    """The names of the GPU models that an online agent has, with aliases resolved."""
    found = {gpu for agent in online_agents(connection, project) for gpu in agent.gpus}
    return set(map(GpuNames(connection, project), found)) if found else found


def is_online() -> ColumnElement[bool]:
    return agents.c.left_at.is_(None) & (agents.c.seen_at > _online_cutoff())


def _online_cutoff() -> datetime:
    return now() - timedelta(seconds=LEASE_SECONDS)


def list_agents(connection: Connection, project: Project) -> list[AgentInfo]:
    """The agents that are online, and then for each other name the last one that was seen within a week."""
    recent = find_agents(connection, project, agents.c.seen_at > now() - _LISTED_FOR)
    online = [agent for agent in recent if agent.online]
    names = {agent.name for agent in online}
    gone = {agent.name: agent for agent in recent if agent.name not in names}
    query = select(*job_attempts.c["agent_id", "job_id"]).where(job_attempts.c.outcome.is_(None))
    leases = connection.execute(query.order_by(job_attempts.c.job_id)).all()
    return [
        AgentInfo(**vars(agent), online=agent.online, jobs=[job for holder, job in leases if holder == agent.id])
        for agent in sorted([*online, *gone.values()], key=lambda agent: (not agent.online, agent.name, agent.id))
    ]
