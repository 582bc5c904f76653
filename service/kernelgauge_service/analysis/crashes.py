"""Finds the runs in which a script worked, for the cells that stand for its crash."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np
from sqlalchemy import Connection, select

from kernelgauge.cells import params_key
from kernelgauge.comparing.scripts import clean_runs
from kernelgauge_service.analysis.stretch import Script, Stretch
from kernelgauge_service.projects import Project
from kernelgauge_service.runs.outcomes import load_script_sources
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import cells, outcomes

_IS_CRASH = (outcomes.c.status == "error") & (cells.c.params == params_key({})) & (cells.c.provider == "")


def with_scripts(connection: Connection, project: Project, stretch: Stretch, alerted: Collection[int]) -> Stretch:
    """`alerted` are the runs in which standing failures began. Their crashes may lie before the window."""
    run_ids = [*sorted(set(alerted) - stretch.row_of_run.keys()), *stretch.row_of_run]
    place, earlier = {run_id: at for at, run_id in enumerate(run_ids)}, len(run_ids) - len(stretch.rows)
    query = select(cells.c.id, cells.c.benchmark, outcomes.c.run_id).join_from(outcomes, cells).where(_IS_CRASH)
    crashed: dict[tuple[int, str], set[int]] = defaultdict(set)
    for cell_id, benchmark, run_id in rows_among(connection, query, outcomes.c.run_id, run_ids):
        crashed[cell_id, benchmark].add(place[run_id])
    if not crashed:
        return stretch

    sources = load_script_sources(connection, project, run_ids)
    scripts = {}
    for (cell_id, benchmark), places in crashed.items():
        ran = np.zeros(len(stretch.rows), np.bool_)
        for at, names in clean_runs(sources, benchmark, places).items():
            if (row := at - earlier) >= 0:
                columns = [column for name in names for column in stretch.columns_of_benchmark.get(name, ())]
                ran[row] = np.isfinite(stretch.window.values[row, columns]).any()
        scripts[cell_id] = Script(benchmark, ran)
    return replace(stretch, scripts=scripts)
