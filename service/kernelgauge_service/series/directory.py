"""The descriptions of a GPU model's series, which take longer to load than many runs' values."""

from __future__ import annotations

import numpy as np
from sqlalchemy import Connection, func, select

from kernelgauge.detection.history import Columns
from kernelgauge_service.history.windows import load_columns
from kernelgauge_service.projects import Project
from kernelgauge_service.series.memory import Memory
from kernelgauge_service.storage.tables import series

_directories: Memory[Columns] = Memory(size=8)


def all_columns(connection: Connection, project: Project, gpu_id: int) -> Columns:
    """Call it in a transaction that only reads: one that is rolled back would leave its series in memory."""
    of_gpu = series.c.gpu_id == gpu_id

    def load() -> Columns:
        ids = connection.scalars(select(series.c.id).where(of_gpu)).all()
        return load_columns(connection, project, np.sort(np.array(ids, np.int32)))

    extent = tuple(connection.execute(select(func.count(), func.max(series.c.id)).where(of_gpu)).one())
    return _directories.recall(connection, project, gpu_id, extent, load)
