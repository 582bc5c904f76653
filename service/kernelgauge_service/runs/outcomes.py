"""The cells of some runs that have no number."""

from __future__ import annotations

from collections.abc import Sequence

from sqlalchemy import Connection, select

from kernelgauge.cells import Cell
from kernelgauge.comparing.items import Outcome, without_passing_crashes
from kernelgauge.comparing.scripts import is_crash, script_sources
from kernelgauge_service.benchmarks.names import renames
from kernelgauge_service.history.windows import parse_params
from kernelgauge_service.projects import Project
from kernelgauge_service.settings.model import Rules
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import cells, outcomes, runs


def gates(rules: Rules, benchmark: str, provider: str) -> bool:
    return not (rules.is_muted(benchmark) or rules.is_comparison_only(benchmark, provider))


def load_outcomes(
    connection: Connection, rules: Rules, run_ids: Sequence[int], benchmark: str | None = None
) -> list[Outcome]:
    """An outcome's key is the cell's id."""
    row_of = {run_id: row for row, run_id in enumerate(run_ids)}
    own = outcomes.c["run_id", "cell_id", "status", "message", "tainted"]
    query = select(*own, *cells.c["benchmark", "params", "provider"]).join_from(outcomes, cells)
    query = query.where(cells.c.benchmark == benchmark) if benchmark else query
    found = sorted(rows_among(connection, query, outcomes.c.run_id, run_ids), key=lambda row: (row[1], row_of[row[0]]))
    return [
        Outcome(
            row_of[run_id],
            key,
            Cell(name, parse_params(params), provider),
            status,
            message,
            gates(rules, name, provider),
            tainted is not None,
        )
        for run_id, key, status, message, tainted, name, params, provider in found
    ]


def load_repeats_outcomes(
    connection: Connection, project: Project, rules: Rules, run_ids: Sequence[int], benchmark: str | None = None
) -> list[Outcome]:
    """Of one commit's runs on one GPU model, so without a script's crash that another of them has undone."""
    found = load_outcomes(connection, rules, run_ids, benchmark)
    if not any(is_crash(one.cell, one.status) for one in found):
        return found
    return without_passing_crashes(found, load_script_sources(connection, project, run_ids))


def load_script_sources(connection: Connection, project: Project, run_ids: Sequence[int]) -> list[dict[str, str]]:
    """Each run's, under the names that the benchmarks have now."""
    renamed = renames(connection, project.id)
    origins = dict(rows_among(connection, select(runs.c.id, runs.c.details["origin"]), runs.c.id, run_ids))
    return [
        {renamed.get(name, name): source for name, source in script_sources(origins[run_id]).items()}
        for run_id in run_ids
    ]
