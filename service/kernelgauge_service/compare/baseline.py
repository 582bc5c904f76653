"""Picks the part of a history that a comparison needs, without loading all of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from kernelgauge_service.history.branches import PlacedRun, window_runs
from kernelgauge_service.runs.probing import runs_that_may_hold
from kernelgauge_service.storage.tables import measurements
from kernelgauge_service.storage.vectors import RunVector, load_vectors

_COMMITS = 24  # enough to learn a series' noise
_ENOUGH_VALUES = 6
_SEARCHES = 3


def recent_runs(history: Sequence[PlacedRun], position: int) -> list[PlacedRun]:
    """The last runs up to `position`. Near a branch's start, where only they can tell the noise, later ones too."""
    earlier = window_runs(history, position, _COMMITS)
    room = _COMMITS - len({placed.position for placed in earlier}) if earlier else 0
    later = set(sorted({placed.position for placed in history if placed.position > position})[:room])
    return earlier + [placed for placed in history if placed.position in later]


def older_runs(
    connection: Connection,
    history: Sequence[PlacedRun],
    recent: Sequence[PlacedRun],
    vectors: Mapping[int, RunVector],
    wanted: NDArray[np.int32],
) -> list[PlacedRun]:
    """Runs before `recent`, however long before, for those of the `wanted` series that `recent` seldom measures."""
    found: list[PlacedRun] = []
    counts, batch = np.zeros(len(wanted), np.int64), recent
    for search in range(_SEARCHES):
        if not (history := [placed for placed in history if batch and placed.position < batch[0].position]):
            break
        vectors = load_vectors(connection, [run.id for _, run in batch]) if search else vectors
        for vector in (vectors[run.id] for _, run in batch):
            same = np.array_equal(wanted, vector.series_ids)
            counts += ~vector.tainted if same else np.isin(wanted, vector.series_ids[~vector.tainted])
        scarce = wanted[counts < (1 if search else _ENOUGH_VALUES)]
        holders = runs_that_may_hold(connection, (run.id for _, run in history), measurements.c.series_id, scarce)
        batch = window_runs([placed for placed in history if placed.run.id in holders], commits=_COMMITS)
        found = [*batch, *found]
    return found
