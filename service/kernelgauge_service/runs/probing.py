"""Finds the runs that have some series or cells, without reading their results."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from sqlalchemy import Column, Connection, func, null, select

from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import runs

_MOST_RANGES = 16


def runs_that_may_hold(connection: Connection, run_ids: Iterable[int], key: Column[int], ids: ArrayLike) -> set[int]:
    """Every run with a row whose `key` is one of `ids`, and seldom another. `key` follows `run_id` in a primary key.

    Each run is probed for a few ranges of ids. What arrived together is numbered together, so the ranges are tight.
    """
    ordered = np.unique(ids)
    if not len(ordered):
        return set()
    gaps = np.diff(ordered)
    widest = np.argsort(gaps)[::-1][: _MOST_RANGES - 1]
    ranges = np.split(ordered, np.sort(widest[gaps[widest] > 1]) + 1)
    # As EXISTS, PostgreSQL may choose to scan the whole table.
    first = select(key).where(key.table.c.run_id == runs.c.id).order_by(key).limit(1)
    probes = [first.where(key.between(int(span[0]), int(span[-1]))).scalar_subquery() for span in ranges]
    query = select(runs.c.id).where(func.coalesce(*probes, null()).is_not(None))
    return {run_id for (run_id,) in rows_among(connection, query, runs.c.id, run_ids)}
