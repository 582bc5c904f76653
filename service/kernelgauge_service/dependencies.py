"""What routes ask FastAPI for."""

from __future__ import annotations

from typing import Annotated

from fastapi import Depends, Request

from kernelgauge_service.projects import Project, get_project
from kernelgauge_service.storage.database import Database

PROJECT_PATH = "/api/v1/projects/{project}"


async def _database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


DatabaseDep = Annotated[Database, Depends(_database)]


def _project(project: str, database: DatabaseDep) -> Project:
    with database.read() as connection:
        return get_project(connection, project)


ProjectDep = Annotated[Project, Depends(_project)]
