"""Makes one series of two, when their benchmarks or their GPU models turn out to be the same."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sqlalchemy import Column, Connection, Integer, MetaData, Row, Table, delete, update

from kernelgauge_service.errors import RefusalError
from kernelgauge_service.runs.probing import runs_that_may_hold
from kernelgauge_service.storage.bulk import chunks, insert_rows
from kernelgauge_service.storage.tables import measurements, run_vectors, series
from kernelgauge_service.storage.vectors import load_vectors, pack_vector

_renumbering = Table(
    "renumbering",
    MetaData(),
    Column("dropped", Integer, primary_key=True, autoincrement=False),
    Column("kept", Integer, nullable=False),
    prefixes=["TEMPORARY"],
)


def pair_series(keyed: Iterable[tuple[Hashable, Row[Any]]]) -> dict[int, int]:
    """Of `series` rows with equal keys the oldest stays, so that links to it last. Answers its id by the other's."""
    oldest: dict[Hashable, Row[Any]] = {}
    merged = {}
    for key, row in sorted(keyed, key=lambda pair: pair[1].id):
        kept = oldest.setdefault(key, row)
        if (kept.unit, kept.better) != (row.unit, row.better):
            kinds = " and ".join(f"{one.unit} ({one.better} is better)" for one in (kept, row))
            raise RefusalError(409, f"The two cannot share a history: one cell's {row.metric} is in {kinds}.")
        if kept.id != row.id:
            merged[row.id] = kept.id
    return merged


def merge_series(connection: Connection, run_ids: Collection[int], merged: Mapping[int, int]) -> None:
    """Move the dropped series' measurements to the kept ones, and delete them. No run may have both of a pair."""
    dropped = np.array(sorted(merged), np.int32)
    kept = np.array([merged[series_id] for series_id in dropped.tolist()], np.int32)
    for run_id in renumber(connection, run_ids, measurements.c.series_id, merged):
        vector = load_vectors(connection, [run_id])[run_id]
        ids, moved = vector.series_ids.copy(), np.isin(vector.series_ids, dropped)
        ids[moved] = kept[dropped.searchsorted(ids[moved])]
        packed = pack_vector(replace(vector, series_ids=ids))
        connection.execute(update(run_vectors).where(run_vectors.c.run_id == run_id).values(packed=packed))
    for chunk in chunks(merged):
        connection.execute(delete(series).where(series.c.id.in_(chunk)))


def renumber(
    connection: Connection, run_ids: Collection[int], key: Column[int], new_ids: Mapping[int, int]
) -> set[int]:
    """Replace ids in a table of runs' results, and answer the runs that may have changed."""
    holders = runs_that_may_hold(connection, run_ids, key, list(new_ids))
    if holders:
        _renumbering.create(connection)
        insert_rows(connection, _renumbering, ("dropped", "kept"), list(new_ids.items()))
        change = update(key.table).where(key == _renumbering.c.dropped).values({key: _renumbering.c.kept})
        for run_id in holders:
            connection.execute(change.where(key.table.c.run_id == run_id))
        _renumbering.drop(connection)
    return holders
