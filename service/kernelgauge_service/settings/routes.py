"""The routes for a project's settings."""

from __future__ import annotations

from fastapi import APIRouter

from kernelgauge_service.access.roles import Permission
from kernelgauge_service.access.rules import needs
from kernelgauge_service.dependencies import PROJECT_PATH, DatabaseDep, ProjectDep
from kernelgauge_service.settings.changing import Settings, SettingsChange, change_settings, read_settings
from kernelgauge_service.verdicts.analysis.dependencies import RejudgingDep

router = APIRouter(prefix=f"{PROJECT_PATH}/settings", tags=["settings"])


@router.get("", dependencies=[needs(Permission.READ)])
def get_settings(project: ProjectDep, database: DatabaseDep) -> Settings:
    """How the project's runs are judged, and who may read it."""
    with database.read() as connection:
        return read_settings(connection, project)


@router.patch("", dependencies=[needs(Permission.ADMINISTER)])
async def patch_settings(body: SettingsChange, rejudging: RejudgingDep) -> Settings:
    """Change some settings. If they bear on alerts, the whole history is judged again."""
    return await rejudging.write(lambda connection, project: change_settings(connection, project, body))
