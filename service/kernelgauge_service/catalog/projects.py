"""Finds and creates projects, and locks one for writing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, insert, select

from kernelgauge.project_name import PROJECT_NAME, PROJECT_NAME_RULE
from kernelgauge_service.errors import NotFoundError, RefusalError
from kernelgauge_service.storage.database import Database, hold_lock
from kernelgauge_service.storage.tables import now, projects

DEFAULT_BRANCHES = ("main", "master")


@dataclass(frozen=True)
class Project:
    id: int
    name: str
    created_at: datetime
    public: bool
    default_branch: str | None
    repository_url: str | None
    settings: dict[str, Any]

    @property
    def default_names(self) -> set[str]:
        """`main` and `master` are one branch before and after a renaming, unless the other is tracked by itself."""
        default = self.default_branch or DEFAULT_BRANCHES[0]
        twins = set(DEFAULT_BRANCHES if default in DEFAULT_BRANCHES else ())
        return {default} | (twins - set(self.settings.get("tracked_branches", ())))

    def branch_name(self, branch: str | None) -> str:
        """The branch of a run that may name none."""
        return branch if branch and branch not in self.default_names else self.default_branch or DEFAULT_BRANCHES[0]


def check_project_name(name: str) -> None:
    if not PROJECT_NAME.fullmatch(name):
        raise RefusalError(422, f"A project's name has {PROJECT_NAME_RULE}.", field="project")


def find_project(connection: Connection, name: str) -> Project | None:
    row = connection.execute(select(projects).where(projects.c.name == name)).first()
    return Project(**row._mapping) if row else None


def get_project(connection: Connection, name: str) -> Project:
    if project := find_project(connection, name):
        return project
    raise NotFoundError(f"There is no project {name!r}; its first run creates it.")


def ensure_project(connection: Connection, name: str) -> Project:
    """The caller holds `project_lock(name)`."""
    if project := find_project(connection, name):
        return project
    check_project_name(name)
    connection.execute(insert(projects).values(name=name, created_at=now(), public=False, settings={}))
    return get_project(connection, name)


def project_lock(name: str) -> str:
    """The lock of whoever adds to, or rewrites, a project's commits, cells and series."""
    return f"project {name}"


@contextmanager
def project_transaction(database: Database, name: str) -> Iterator[Connection]:
    """A transaction that holds the project's lock."""
    with database.write() as connection:
        hold_lock(connection, project_lock(name))
        yield connection
