"""Values that an agent has shown to be noise. As a baseline, they would hide a true change of their size."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from sqlalchemy import Connection, select

from kernelgauge_service.alerts.cells import load_cells
from kernelgauge_service.alerts.tables import alerts
from kernelgauge_service.history.runs import Run
from kernelgauge_service.history.windows import RunData
from kernelgauge_service.investigations.tables import investigations


def refuted_alerts(connection: Connection, gpu_id: int) -> dict[str, int]:
    """The commit of each."""
    query = select(alerts.c.id, alerts.c.commit_id).join_from(alerts, investigations)
    query = query.where(alerts.c.gpu_id == gpu_id, alerts.c.status == "dismissed", investigations.c.verdict == "noise")
    return {row.id: row.commit_id for row in connection.execute(query)}


def taint_refuted(connection: Connection, gpu_id: int, data: RunData, past: Iterable[Run]) -> RunData:
    vectors, runs = dict(data.vectors), list(past)
    for alert_id, commit_id in refuted_alerts(connection, gpu_id).items():
        if not (of_commit := [run for run in runs if run.commit_id == commit_id]):
            continue
        moved = [cell.series_id for cell in load_cells(connection, alert_id) if cell.series_id]
        for run in of_commit:
            vector = vectors[run.id]
            vectors[run.id] = replace(vector, tainted=vector.tainted | np.isin(vector.series_ids, moved))
    return replace(data, vectors=vectors)
