"""Access rules. Every route lists one among its dependencies, and a test holds them to it."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from kernelgauge_service.access.caller import Caller, identify
from kernelgauge_service.access.roles import Permission
from kernelgauge_service.dependencies import DatabaseDep
from kernelgauge_service.projects import find_project

_DOCUMENTS_THE_HEADER = Depends(HTTPBearer(auto_error=False))


def _caller(request: Request, database: DatabaseDep, _: Annotated[object, _DOCUMENTS_THE_HEADER]) -> Caller:
    with database.read() as connection:
        request.state.caller = caller = identify(request, connection)
    return caller


CallerDep = Annotated[Caller, Depends(_caller)]


def needs(permission: Permission) -> Any:
    """The permission, for the project in the path if there is one. Anyone may read a public project."""

    def check(request: Request, caller: CallerDep, database: DatabaseDep) -> None:
        name = request.path_params.get("project")
        if permission is Permission.READ and name is not None and not caller.may(permission, name):
            with database.read() as connection:
                project = find_project(connection, name)
            if project and project.public:
                return
        caller.require(permission, name)

    return Depends(check)


async def _check_any_role(caller: CallerDep) -> None:
    if caller.token is None:
        caller.require(Permission.READ, None)


ANY_ROLE = Depends(_check_any_role)
