"""Reads and changes a project's settings."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, StrictBool
from sqlalchemy import Connection, select, update

from kernelgauge.compare.renames import EVERY_BENCHMARK
from kernelgauge.detection.window import DEFAULT_MIN_EFFECT
from kernelgauge.document.schema import Name
from kernelgauge_service.catalog.audit import Actor, log_change
from kernelgauge_service.catalog.benchmarks import benchmark_names, has_cells
from kernelgauge_service.catalog.cell_names import CellNames
from kernelgauge_service.catalog.projects import Project, get_project
from kernelgauge_service.catalog.settings import (
    DEFAULT_GPU_MINUTES,
    BenchmarkSettings,
    Branches,
    GpuMinutes,
    MinEffect,
    Packages,
    ProjectSettings,
    Providers,
    matches_branch,
)
from kernelgauge_service.runs.analysis_queue import judge_again
from kernelgauge_service.runs.history import IS_CLEAN_HISTORY
from kernelgauge_service.storage.tables import cells, projects, runs
from kernelgauge_service.verdicts.analysis.summary import rewrite_summaries


class Settings(ProjectSettings):
    default_branch: str
    public: bool = Field(description="Whether anyone may read the project, without a token.")
    notes: list[str] = Field(description="Each names a branch, benchmark or provider here that no run has yet.")


def read_settings(connection: Connection, project: Project) -> Settings:
    notes = list(_unmatched_names(connection, project))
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


def change_settings(connection: Connection, project: Project, change: SettingsChange, by: Actor) -> Settings:
    """Change settings, and queue the history again if they affect alerts. The caller holds the project's lock."""
    given, names = change.model_dump(exclude_unset=True), CellNames(connection, project.id)
    columns = {name: given.pop(name) for name in ("default_branch", "public") if name in given}
    benchmarks: dict[str, Any] = dict(project.settings.get("benchmarks", {}))
    for sent, own in given.pop("benchmarks", {}).items():
        name = names.benchmarks.get(sent, sent)
        benchmarks[name] = {} if own is None else {**benchmarks.get(name, {}), **_current(own, name, names)}
    merged = {**project.settings, **_current(given, EVERY_BENCHMARK, names), "benchmarks": benchmarks}
    store_settings(connection, project, ProjectSettings.model_validate(merged), **columns)

    changed = get_project(connection, project.name)
    if _what_decides_alerts(changed) != _what_decides_alerts(project):
        judge_again(connection, changed)
    if _rivals(changed) != _rivals(project):  # a summary counts only the project's own cells
        rewrite_summaries(connection, changed, benchmark_names(connection, changed))
    _log_differences(connection, project, changed, by)
    return read_settings(connection, changed)


def store_settings(connection: Connection, project: Project, settings: ProjectSettings, **columns: object) -> None:
    connection.execute(
        update(projects).where(projects.c.id == project.id).values(settings=settings.stored(), **columns)
    )


def _current(given: dict[str, Any], benchmark: str, names: CellNames) -> dict[str, Any]:
    """Settings with the providers' current names, since a script may go on sending the former ones."""
    providers = [names.current("provider", benchmark, name) for name in given.get("comparison_providers") or ()]
    return {**given, "comparison_providers": list(dict.fromkeys(providers))} if providers else given


def _log_differences(connection: Connection, before: Project, after: Project, by: Actor) -> None:
    benchmarks = sorted({name for project in (before, after) for name in project.settings.get("benchmarks", ())})

    def flattened(project: Project) -> dict[str, object]:
        settings = ProjectSettings.of(project)
        values = settings.model_dump(exclude={"benchmarks"})
        for name in benchmarks:
            own = settings.benchmarks.get(name, BenchmarkSettings())
            values |= {f"benchmarks.{name}.{field}": value for field, value in own}
        return values | {"default_branch": project.branch_name(None), "public": project.public}

    old, new = flattened(before), flattened(after)
    if changes := {name: {"old": old[name], "new": new[name]} for name in old if old[name] != new[name]}:
        said = (f"{name} from {_shown(old[name])} to {_shown(new[name])}" for name in changes)
        log_change(connection, by, after.name, "settings.changed", f"Changed {'; '.join(said)}.", changes=changes)


def _shown(value: object) -> str:
    return "the project's" if value is None else json.dumps(value, ensure_ascii=False)


def _what_decides_alerts(project: Project) -> tuple[str, dict[str, Any]]:
    settings = ProjectSettings.of(project)
    settings.daily_gpu_minutes = DEFAULT_GPU_MINUTES
    for own in settings.benchmarks.values():
        own.muted = False
    return project.branch_name(None), settings.stored()


def _rivals(project: Project) -> tuple[list[str], dict[str, list[str]]]:
    settings = ProjectSettings.of(project)
    own = {name: one.comparison_providers for name, one in settings.benchmarks.items()}
    return settings.comparison_providers, {name: names for name, names in own.items() if names is not None}


def _unmatched_names(connection: Connection, project: Project) -> Iterator[str]:
    """A note for each name in the settings that no run has. It may be a typo or yet to come, so none is refused."""
    settings = ProjectSettings.of(project)
    reported = select(runs.c.branch).where(runs.c.project_id == project.id, IS_CLEAN_HISTORY).distinct()
    branches = {project.branch_name(name) for name in connection.scalars(reported)}
    if (default := project.branch_name(None)) not in branches:
        yield f"default_branch: {default!r} has no history runs yet, so it gives no baselines or alerts."
    for pattern in settings.tracked_branches:
        if not any(matches_branch(pattern, name) for name in branches):
            yield f"tracked_branches: {pattern!r} matches no branch with history runs yet."
    for name in settings.benchmarks:
        if not has_cells(connection, project, name):
            yield f"benchmarks: no run has {name!r} yet."
    of_benchmarks = (name for own in settings.benchmarks.values() for name in own.comparison_providers or ())
    if named := {*settings.comparison_providers, *of_benchmarks}:
        providers = connection.scalars(select(cells.c.provider).where(cells.c.project_id == project.id).distinct())
        for name in sorted(named.difference(providers)):
            yield f"comparison_providers: no run has {name!r} yet."
