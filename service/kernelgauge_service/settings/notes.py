"""Names in the settings that match nothing. Each may be a typing mistake or be yet to come, so none is refused."""

from __future__ import annotations

from collections.abc import Iterator

from sqlalchemy import Connection, select

from kernelgauge_service.benchmarks.names import has_cells
from kernelgauge_service.history.runs import IS_CLEAN_HISTORY
from kernelgauge_service.projects import Project
from kernelgauge_service.settings.model import Rules, matches_branch
from kernelgauge_service.storage.tables import cells, runs


def unmatched_names(connection: Connection, project: Project) -> Iterator[str]:
    rules = Rules.of(project)
    reported = select(runs.c.branch).where(runs.c.project_id == project.id, IS_CLEAN_HISTORY).distinct()
    branches = {project.branch_name(name) for name in connection.scalars(reported)}
    if (default := project.branch_name(None)) not in branches:
        yield f"default_branch: {default!r} has no history runs yet, so it gives no baselines or alerts."
    for pattern in rules.tracked_branches:
        if not any(matches_branch(pattern, name) for name in branches):
            yield f"tracked_branches: {pattern!r} matches no branch with history runs yet."
    for name in rules.benchmarks:
        if not has_cells(connection, project, name):
            yield f"benchmarks: no run has {name!r} yet."
    of_benchmarks = (name for own in rules.benchmarks.values() for name in own.comparison_providers or ())
    if named := {*rules.comparison_providers, *of_benchmarks}:
        providers = connection.scalars(select(cells.c.provider).where(cells.c.project_id == project.id).distinct())
        for name in sorted(named.difference(providers)):
            yield f"comparison_providers: no run has {name!r} yet."
