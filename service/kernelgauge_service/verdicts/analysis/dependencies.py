"""For routes that change how history is judged."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from anyio import to_thread
from fastapi import Depends, Query
from sqlalchemy import Connection

from kernelgauge_service.dependencies import DatabaseDep, ProjectDep
from kernelgauge_service.projects import Project, get_project, project_lock
from kernelgauge_service.storage.database import Database, hold_lock
from kernelgauge_service.verdicts.analysis.worker import Analyser, AnalyserDep

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Rejudging:
    database: Database
    analyser: Analyser
    project: Project
    wait: bool

    async def write(self, change: Callable[[Connection, Project], _Result]) -> _Result:
        """Make a change under the project's lock, and have whatever it queued judged."""
        result = await to_thread.run_sync(self._write, change)
        self.analyser.wake()
        if self.wait:
            await self.analyser.wait_for_project(self.project.id)
        return result

    def _write(self, change: Callable[[Connection, Project], _Result]) -> _Result:
        with self.database.write() as connection:
            hold_lock(connection, project_lock(self.project.name))
            return change(connection, get_project(connection, self.project.name))


async def _rejudging(
    database: DatabaseDep,
    analyser: AnalyserDep,
    project: ProjectDep,
    wait: Annotated[bool, Query(description="Answer only once the alerts have followed.")] = False,
) -> Rejudging:
    return Rejudging(database, analyser, project, wait)


RejudgingDep = Annotated[Rejudging, Depends(_rejudging)]
