"""Routes that say what a server holds."""

from __future__ import annotations

from fastapi import APIRouter

from kernelgauge_service.access.roles import Permission
from kernelgauge_service.access.rules import CallerDep, needs
from kernelgauge_service.catalog.projects import ProjectInfo, describe_project, list_projects
from kernelgauge_service.catalog.refs import RefInfo, list_refs
from kernelgauge_service.catalog.reporting import CardInfo, GpuInfo, list_cards, list_gpus
from kernelgauge_service.dependencies import PROJECT_PATH, DatabaseDep, ProjectDep
from kernelgauge_service.paging import Page, PagingDep

router = APIRouter(tags=["projects"], dependencies=[needs(Permission.READ)])


@router.get("/api/v1/projects")
def projects(caller: CallerDep, database: DatabaseDep, paging: PagingDep) -> Page[ProjectInfo]:
    """The projects that the token may read, by name."""
    with database.read() as connection:
        items, following = paging.cut(list_projects(connection, caller), lambda project: project.name)
    return Page(items=items, next=following)


@router.get(PROJECT_PATH)
def one_project(project: ProjectDep, database: DatabaseDep) -> ProjectInfo:
    """One project."""
    with database.read() as connection:
        return describe_project(connection, project)


@router.get(f"{PROJECT_PATH}/gpus")
def gpus(project: ProjectDep, database: DatabaseDep, paging: PagingDep) -> Page[GpuInfo]:
    """GPU models, with when each last reported."""
    with database.read() as connection:
        items, following = paging.cut(list_gpus(connection, project), lambda gpu: gpu.name)
    return Page(items=items, next=following)


@router.get(f"{PROJECT_PATH}/cards")
def cards(project: ProjectDep, database: DatabaseDep, paging: PagingDep) -> Page[CardInfo]:
    """Each card on each host, with its newest run."""
    with database.read() as connection:
        items, following = paging.cut(list_cards(connection, project), lambda card: (card.gpu, card.card, card.host))
    return Page(items=items, next=following)


@router.get(f"{PROJECT_PATH}/refs")
def refs(project: ProjectDep, database: DatabaseDep, paging: PagingDep) -> Page[RefInfo]:
    """Branches, tags and pull requests: tracked branches first, then the newest first."""
    with database.read() as connection:
        items, following = paging.cut(list_refs(connection, project), lambda r: (r.kind, r.name, r.pull_request))
    return Page(items=items, next=following)
