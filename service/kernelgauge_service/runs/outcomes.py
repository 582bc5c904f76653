"""The cells of some runs that have no number."""

from __future__ import annotations

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, select

from kernelgauge.cells import Cell
from kernelgauge.compare.outcomes import Outcome, script_sources
from kernelgauge.document import FAILED_STATUSES
from kernelgauge_service.benchmarks.names import renames
from kernelgauge_service.history.windows import parse_params
from kernelgauge_service.projects import Project
from kernelgauge_service.settings.model import Rules
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import cells, outcomes, runs


def gates(rules: Rules, benchmark: str, provider: str) -> bool:
    return not (rules.is_muted(benchmark) or rules.is_comparison_only(benchmark, provider))


def load_outcomes(connection: Connection, run_ids: Sequence[int], *conditions: ColumnElement[bool]) -> list[Outcome]:
    """By cell, whose id is the key, and then in the order of the runs."""
    place = {run_id: at for at, run_id in enumerate(run_ids)}
    own = outcomes.c["run_id", "cell_id", "status", "message", "tainted"]
    query = select(*own, *cells.c["benchmark", "params", "provider"]).join_from(outcomes, cells).where(*conditions)
    found = sorted(rows_among(connection, query, outcomes.c.run_id, run_ids), key=lambda row: (row[1], place[row[0]]))
    return [
        Outcome(run_id, key, Cell(name, parse_params(params), provider), status, message, tainted is not None)
        for run_id, key, status, message, tainted, name, params, provider in found
    ]


def load_failures(connection: Connection, run_ids: Sequence[int]) -> list[Outcome]:
    """Without tainted ones: a neighbour may have taken the cell's memory or time."""
    return load_outcomes(connection, run_ids, outcomes.c.status.in_(FAILED_STATUSES), outcomes.c.tainted.is_(None))


def load_script_sources(connection: Connection, project: Project, run_ids: Sequence[int]) -> dict[int, dict[str, str]]:
    """Each run's, under the names that the benchmarks have now."""
    renamed = renames(connection, project.id)
    origins = dict(rows_among(connection, select(runs.c.id, runs.c.details["origin"]), runs.c.id, run_ids))
    return {
        run_id: {renamed.get(name, name): source for name, source in script_sources(origins[run_id]).items()}
        for run_id in run_ids
    }
