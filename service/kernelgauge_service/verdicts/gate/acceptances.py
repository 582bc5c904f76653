"""Keeps the slowdowns that maintainers accept: one for each pull request and benchmark."""

from __future__ import annotations

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection, delete, insert, select

from kernelgauge.compare.gate import Acceptance
from kernelgauge.document import Count, Label, Name, Number
from kernelgauge_service.benchmarks.names import existing_name, renames
from kernelgauge_service.errors import NotFoundError
from kernelgauge_service.projects import Project
from kernelgauge_service.storage.columns import now
from kernelgauge_service.verdicts.gate.tables import acceptances


class NewAcceptance(BaseModel):
    model_config = ConfigDict(extra="forbid")

    pull_request: Count
    benchmark: Name
    up_to: Annotated[Number, Field(ge=0, le=1000, description="0.1 is 10% more time or memory; 0 only waives.")] = 0
    reason: Label | None = None


def list_acceptances(connection: Connection, project: Project, pull_request: int | None = None) -> list[Acceptance]:
    """Newest first, under the benchmarks' current names."""
    query = select(acceptances).where(acceptances.c.project_id == project.id).order_by(acceptances.c.id.desc())
    if pull_request is not None:
        query = query.where(acceptances.c.pull_request == pull_request)
    rows = connection.execute(query).mappings().all()
    renamed = renames(connection, project.id) if rows else {}
    return [Acceptance(**{**row, "benchmark": renamed.get(row["benchmark"], row["benchmark"])}) for row in rows]


def accept(connection: Connection, project: Project, wanted: NewAcceptance, accepted_by: str) -> Acceptance:
    """It replaces an earlier one. The caller holds the project's lock."""
    benchmark = existing_name(connection, project, wanted.benchmark)
    earlier = [a.id for a in list_acceptances(connection, project, wanted.pull_request) if a.benchmark == benchmark]
    connection.execute(delete(acceptances).where(acceptances.c.id.in_(earlier)))
    row = {**wanted.model_dump(), "benchmark": benchmark, "accepted_by": accepted_by, "accepted_at": now()}
    connection.execute(insert(acceptances).values(project_id=project.id, **row))
    return list_acceptances(connection, project, wanted.pull_request)[0]


def withdraw(connection: Connection, project: Project, acceptance_id: int) -> Acceptance:
    found = next((one for one in list_acceptances(connection, project) if one.id == acceptance_id), None)
    if found is None:
        raise NotFoundError(f"There is no acceptance {acceptance_id} in {project.name}.")
    connection.execute(delete(acceptances).where(acceptances.c.id == acceptance_id))
    return found
