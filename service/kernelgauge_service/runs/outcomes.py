"""The cells of some runs that have no number."""

from __future__ import annotations

from collections.abc import Sequence

from sqlalchemy import Connection, select

from kernelgauge.cells import Cell
from kernelgauge.comparing.items import Outcome
from kernelgauge_service.history.windows import parse_params
from kernelgauge_service.settings.model import Rules
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import cells, outcomes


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
