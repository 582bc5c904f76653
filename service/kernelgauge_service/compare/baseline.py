"""Picks the part of a history that a comparison needs, without loading all of it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from kernelgauge_service.history.branches import PlacedRun, window_runs
from kernelgauge_service.runs.probing import runs_that_may_hold
from kernelgauge_service.storage.tables import measurements
from kernelgauge_service.storage.vectors import load_vectors

_COMMITS = 24  # enough to learn a series' noise
_ENOUGH_VALUES = 6
_SEARCHES = 3


def baseline_runs(
    connection: Connection, history: Sequence[PlacedRun], position: int, wanted: NDArray[np.int32]
) -> list[PlacedRun]:
    """The last runs up to `position`, and older ones for those of the `wanted` series that these seldom measure."""
    chosen = window_runs(history, position, _COMMITS)
    older = [placed for placed in history if chosen and placed.position < chosen[0].position]
    counts, batch = np.zeros(len(wanted), np.int64), chosen
    for search in range(_SEARCHES):
        if not older:
            break
        for vector in load_vectors(connection, [run.id for _, run in batch]).values():
            counts += np.isin(wanted, vector.series_ids[~vector.tainted])
        scarce = wanted[counts < (1 if search else _ENOUGH_VALUES)]
        holders = runs_that_may_hold(connection, (run.id for _, run in older), measurements.c.series_id, scarce)
        batch = window_runs([placed for placed in older if placed.run.id in holders], commits=_COMMITS)
        older = [placed for placed in older if batch and placed.position < batch[0].position]
        chosen = batch + chosen
    return chosen


def later_runs(history: Sequence[PlacedRun], position: int, baseline: Sequence[PlacedRun]) -> list[PlacedRun]:
    """Near the start of a branch, only what came after the base can tell the noise."""
    room = max(_COMMITS - len({placed.position for placed in baseline}), 0)
    kept = set(sorted({placed.position for placed in history if placed.position > position})[:room])
    return [placed for placed in history if placed.position in kept]
