"""The routes that exclude runs."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Path

from kernelgauge_service.access.roles import Permission
from kernelgauge_service.access.rules import CallerDep, needs
from kernelgauge_service.dependencies import PROJECT_PATH, DatabaseDep, ProjectDep
from kernelgauge_service.history.exclusions import (
    Exclusion,
    NewExclusion,
    add_exclusion,
    list_exclusions,
    remove_exclusion,
)
from kernelgauge_service.paging import Page, PagingDep
from kernelgauge_service.verdicts.analysis.dependencies import RejudgingDep

router = APIRouter(prefix=f"{PROJECT_PATH}/exclusions", tags=["settings"])


@router.get("", dependencies=[needs(Permission.READ)])
def get_exclusions(project: ProjectDep, database: DatabaseDep, paging: PagingDep) -> Page[Exclusion]:
    """What has been taken out of history, newest first."""
    with database.read() as connection:
        items, cursor = paging.cut(list_exclusions(connection, project), key=lambda exclusion: exclusion.id)
    return Page(items=items, next=cursor)


@router.post("", status_code=201, dependencies=[needs(Permission.ADMINISTER)])
async def post_exclusion(body: NewExclusion, caller: CallerDep, rejudging: RejudgingDep) -> Exclusion:
    """Take a run, or a card's runs over a time range, out of history. The runs stay stored, and the alerts follow."""
    return await rejudging.write(lambda connection, project: add_exclusion(connection, project, body, caller.name))


@router.delete("/{exclusion_id}", dependencies=[needs(Permission.ADMINISTER)])
async def delete_exclusion(exclusion_id: Annotated[int, Path(ge=1, lt=2**31)], rejudging: RejudgingDep) -> Exclusion:
    """Put the runs back into history."""
    return await rejudging.write(lambda connection, project: remove_exclusion(connection, project, exclusion_id))
