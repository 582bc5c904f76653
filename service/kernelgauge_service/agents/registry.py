"""Which agents there are, and which GPU models they can measure on."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Connection, insert, select, update

from kernelgauge.jobs import LEASE_SECONDS, AgentCard, Registration
from kernelgauge_service.access.caller import Caller
from kernelgauge_service.agents.tables import agents
from kernelgauge_service.catalog.gpus import all_gpus, by_spelling
from kernelgauge_service.errors import NotFoundError
from kernelgauge_service.projects import Project
from kernelgauge_service.storage.columns import now


@dataclass(frozen=True)
class Agent:
    id: int
    name: str
    version: str
    cards: list[AgentCard]
    registered_at: datetime
    seen_at: datetime
    left_at: datetime | None

    @property
    def online(self) -> bool:
        return self.left_at is None and self.seen_at > _silent_since()

    @property
    def gpus(self) -> set[str]:
        return {card.gpu for card in self.cards}


class GpuNames:
    """A model's own name, whichever alias an agent or a job has for it."""

    def __init__(self, connection: Connection, project: Project) -> None:
        self.spellings = {name: gpu.name for name, gpu in by_spelling(all_gpus(connection, project)).items()}

    def __call__(self, name: str) -> str:
        return self.spellings.get(name, name)


def register_agent(connection: Connection, project: Project, caller: Caller, registration: Registration) -> int:
    time = now()
    row = {"project_id": project.id, "token_id": caller.token and caller.token.id, "registered_at": time}
    added = insert(agents).values(**row, **registration.model_dump(), seen_at=time)
    return int(connection.execute(added.returning(agents.c.id)).scalar_one())


def own_agent(connection: Connection, project: Project, caller: Caller, agent_id: int) -> Agent:
    if found := find_agents(connection, project, agents.c.id == agent_id, belongs_to(caller)):
        return found[0]
    raise NotFoundError(f"This token has registered no agent {agent_id} in {project.name}.")


def belongs_to(caller: Caller) -> ColumnElement[bool]:
    return agents.c.token_id == (caller.token and caller.token.id)


def note_sign_of_life(connection: Connection, agent_id: int) -> None:
    connection.execute(update(agents).where(agents.c.id == agent_id).values(seen_at=now()))


def note_departure(connection: Connection, agent_id: int) -> None:
    connection.execute(update(agents).where(agents.c.id == agent_id).values(left_at=now()))


def find_agents(connection: Connection, project: Project, *conditions: ColumnElement[bool]) -> list[Agent]:
    """Oldest first."""
    query = select(*agents.c[tuple(Agent.__annotations__)]).where(agents.c.project_id == project.id, *conditions)
    return [
        Agent(**{**row, "cards": [AgentCard(**card) for card in row["cards"]]})
        for row in connection.execute(query.order_by(agents.c.id)).mappings()
    ]


def online_agents(connection: Connection, project: Project) -> list[Agent]:
    return find_agents(connection, project, is_online())


def online_gpus(connection: Connection, project: Project) -> set[str]:
    """By their own names."""
    found = {gpu for agent in online_agents(connection, project) for gpu in agent.gpus}
    return set(map(GpuNames(connection, project), found)) if found else found


def is_online() -> ColumnElement[bool]:
    return agents.c.left_at.is_(None) & (agents.c.seen_at > _silent_since())


def _silent_since() -> datetime:
    return now() - timedelta(seconds=LEASE_SECONDS)
