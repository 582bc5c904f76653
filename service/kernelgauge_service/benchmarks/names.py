"""A renamed benchmark still answers to its old name."""

from __future__ import annotations

from sqlalchemy import Connection, select

from kernelgauge_service.benchmarks.tables import former_names
from kernelgauge_service.errors import NotFoundError
from kernelgauge_service.projects import Project
from kernelgauge_service.storage.tables import cells


def renames(connection: Connection, project_id: int) -> dict[str, str]:
    """Today's name, by former name."""
    query = select(former_names.c.name, former_names.c.benchmark).where(former_names.c.project_id == project_id)
    return {row.name: row.benchmark for row in connection.execute(query)}


def current_name(connection: Connection, project: Project, name: str) -> str:
    return renames(connection, project.id).get(name, name)


def existing_name(connection: Connection, project: Project, name: str) -> str:
    current = current_name(connection, project, name)
    if not has_cells(connection, project, current):
        raise NotFoundError(f"There is no benchmark {name!r} in {project.name}.")
    return current


def has_cells(connection: Connection, project: Project, name: str) -> bool:
    query = select(cells.c.id).where(cells.c.project_id == project.id, cells.c.benchmark == name)
    return connection.scalar(query.limit(1)) is not None
