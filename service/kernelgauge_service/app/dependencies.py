"""The FastAPI dependencies that give a route the database, its project and the background threads."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from anyio import to_thread
from fastapi import Depends, Query, Request
from sqlalchemy import Connection

from kernelgauge_service.actions.dispatcher import Dispatcher
from kernelgauge_service.actions.notifications.worker import Notifier
from kernelgauge_service.catalog.projects import Project, get_project, project_transaction
from kernelgauge_service.storage.database import Database
from kernelgauge_service.verdicts.analysis.worker import Analyser

PROJECT_PATH = "/api/v1/projects/{project}"

_Result = TypeVar("_Result")


async def _database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


DatabaseDep = Annotated[Database, Depends(_database)]


def _project(project: str, database: DatabaseDep) -> Project:
    with database.read() as connection:
        return get_project(connection, project)


ProjectDep = Annotated[Project, Depends(_project)]


async def _analyser(request: Request) -> Analyser:
    analyser: Analyser = request.app.state.analyser
    return analyser


AnalyserDep = Annotated[Analyser, Depends(_analyser)]


async def _dispatcher(request: Request) -> Dispatcher:
    dispatcher: Dispatcher = request.app.state.dispatcher
    return dispatcher


DispatcherDep = Annotated[Dispatcher, Depends(_dispatcher)]


async def _notifier(request: Request) -> Notifier:
    notifier: Notifier = request.app.state.notifier
    return notifier


NotifierDep = Annotated[Notifier, Depends(_notifier)]


@dataclass(frozen=True)
class HistoryEditor:
    """Makes a change that affects how a project's history is judged."""

    database: Database
    analyser: Analyser
    project: Project
    wait: bool

    async def write(self, change: Callable[[Connection, Project], _Result]) -> _Result:
        """Make the change in a worker thread under the project's lock, and have whatever it queued judged."""
        result = await to_thread.run_sync(self._write, change)
        self.analyser.wake()
        if self.wait:
            await self.analyser.wait_for_project(self.project.id)
        return result

    def _write(self, change: Callable[[Connection, Project], _Result]) -> _Result:
        with project_transaction(self.database, self.project.name) as connection:
            return change(connection, get_project(connection, self.project.name))


async def _history_editor(
    database: DatabaseDep,
    analyser: AnalyserDep,
    project: ProjectDep,
    wait: Annotated[bool, Query(description="Answer only once the alerts have followed.")] = False,
) -> HistoryEditor:
    return HistoryEditor(database, analyser, project, wait)


HistoryEditorDep = Annotated[HistoryEditor, Depends(_history_editor)]
