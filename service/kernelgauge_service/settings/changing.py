"""Reads and changes a project's settings."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, StrictBool
from sqlalchemy import Connection, update

from kernelgauge.detection.window import DEFAULT_MIN_EFFECT
from kernelgauge.document import Name
from kernelgauge_service.projects import Project, get_project
from kernelgauge_service.settings.model import (
    DEFAULT_GPU_MINUTES,
    BenchmarkSettings,
    Branches,
    GpuMinutes,
    MinEffect,
    Packages,
    Providers,
    Rules,
)
from kernelgauge_service.settings.notes import unmatched_names
from kernelgauge_service.storage.tables import projects
from kernelgauge_service.verdicts.analysis.queue import judge_again


class Settings(Rules):
    default_branch: str
    public: bool = Field(description="Whether anyone may read the project, without a token.")
    notes: list[str] = Field(description="Each names a branch, benchmark or provider here that no run has yet.")


def read_settings(connection: Connection, project: Project) -> Settings:
    notes = list(unmatched_names(connection, project))
    return Settings(**project.settings, default_branch=project.branch_name(None), public=project.public, notes=notes)


class SettingsChange(BaseModel):
    """What is left out stays as it is, in a benchmark's settings too. A benchmark set to null loses its own."""

    model_config = ConfigDict(extra="forbid")

    min_effect: MinEffect = DEFAULT_MIN_EFFECT
    comparison_providers: Providers = []
    tracked_branches: Branches = []
    own_packages: Packages = []
    daily_gpu_minutes: GpuMinutes = DEFAULT_GPU_MINUTES
    benchmarks: dict[Name, BenchmarkSettings | None] = {}
    default_branch: Name | None = None
    public: StrictBool = False
    notes: list[str] = Field(default=[], exclude=True, description="Ignored, so that an answer can be sent back.")


def change_settings(connection: Connection, project: Project, change: SettingsChange) -> Settings:
    """The caller holds the project's lock."""
    given = change.model_dump(exclude_unset=True)
    columns = {name: given.pop(name) for name in ("default_branch", "public") if name in given}
    benchmarks: dict[str, Any] = dict(project.settings.get("benchmarks", {}))
    for name, own in given.pop("benchmarks", {}).items():
        benchmarks[name] = {} if own is None else {**benchmarks.get(name, {}), **own}
    rules = Rules.model_validate({**project.settings, **given, "benchmarks": benchmarks})
    connection.execute(update(projects).where(projects.c.id == project.id).values(settings=rules.stored(), **columns))

    changed = get_project(connection, project.name)
    if _what_decides_alerts(changed) != _what_decides_alerts(project):
        judge_again(connection, changed)
    return read_settings(connection, changed)


def _what_decides_alerts(project: Project) -> tuple[str, dict[str, Any]]:
    rules = Rules.of(project)
    rules.daily_gpu_minutes = DEFAULT_GPU_MINUTES
    for own in rules.benchmarks.values():
        own.muted = False
    return project.branch_name(None), rules.stored()
