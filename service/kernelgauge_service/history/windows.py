"""Loads runs in the form that the statistics take."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Sequence
from functools import cache, lru_cache
from itertools import groupby, islice
from weakref import WeakKeyDictionary

import numpy as np
from sqlalchemy import Connection, Engine, Text, select

from kernelgauge.cells import Params
from kernelgauge.detection import lanes
from kernelgauge.detection.history import Columns, RunVector
from kernelgauge.detection.lanes import Environment, Timeline
from kernelgauge.detection.window import Ints, Series
from kernelgauge_service.history.branches import PlacedRun
from kernelgauge_service.projects import Project
from kernelgauge_service.runs.probing import runs_that_may_hold
from kernelgauge_service.settings.model import Rules, own_package_names
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import cells, measurements, runs, series
from kernelgauge_service.storage.vectors import load_vectors

_SEARCHES = 4  # each finds at least the next rarer schedule

# A stored run never changes, and its id is never used again.
_environments: WeakKeyDictionary[Engine, dict[int, Environment]] = WeakKeyDictionary()


def load_environments(connection: Connection, run_ids: Collection[int]) -> dict[int, Environment]:
    known = _environments.setdefault(connection.engine, {})

    @cache
    def parse(*texts: str | None) -> Environment:
        reported, local_builds, revisions = (json.loads(text or "null") for text in texts)
        return Environment.of(reported or {}, local_builds or (), revisions or {})

    parts = (runs.c.details[part].cast(Text) for part in ("environment", "local_builds", "timer_revisions"))
    rows = rows_among(connection, select(runs.c.id, *parts), runs.c.id, [one for one in run_ids if one not in known])
    known.update({run_id: parse(*texts) for run_id, *texts in rows})
    return {run_id: known[run_id] for run_id in run_ids}


def describe_runs(connection: Connection, rows: Sequence[PlacedRun]) -> list[lanes.Run]:
    """Without their lanes."""
    environments = load_environments(connection, [run.id for _, run in rows])
    return [lanes.Run(run.id, position, run.time, run.card, environments[run.id]) for position, run in rows]


def load_timeline(
    connection: Connection, project: Project, rows: Sequence[PlacedRun], commit_ids: Sequence[int] = ()
) -> Timeline:
    return Timeline(describe_runs(connection, rows), commit_ids, own_package_names(project))


def first_rounds(nearest_first: Iterable[lanes.Run], count: int) -> list[lanes.Run]:
    return [run for _, own in islice(groupby(nearest_first, lambda run: run.round), count) for run in own]


class Reader:
    """Reads some of a timeline's runs, and finds those that have a series however far away they are."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.vectors: dict[int, RunVector] = {}

    def read(self, wanted: Iterable[lanes.Run]) -> None:
        self.vectors |= load_vectors(self._connection, {run.id for run in wanted} - self.vectors.keys())

    def count(self, among: Iterable[lanes.Run], series_ids: Ints) -> Ints:
        """Each series' untainted values in those of the runs that have been read."""
        counts = np.zeros(len(series_ids), int)
        for vector in (self.vectors[run.id] for run in among if run.id in self.vectors):
            same = np.array_equal(series_ids, vector.series_ids)
            counts += ~vector.tainted if same else np.isin(series_ids, vector.series_ids[~vector.tainted])
        return counts

    def search(self, nearest_first: Sequence[lanes.Run], series_ids: Ints, least: int, rounds: int) -> Ints:
        """Read further runs, `rounds` at a time, until each series has `least` values. Returns those with none."""
        unread = [run for run in nearest_first if run.id not in self.vectors]
        counts = self.count(nearest_first, series_ids)
        for _ in range(_SEARCHES):
            scarce = series_ids[counts < least]
            holders = runs_that_may_hold(self._connection, (r.id for r in unread), measurements.c.series_id, scarce)
            unread = [run for run in unread if run.id in holders]
            if not (batch := first_rounds(unread, rounds)):
                break
            self.read(batch)
            counts, unread = counts + self.count(batch, series_ids), unread[len(batch) :]
        return np.asarray(series_ids[counts == 0])


def load_columns(connection: Connection, project: Project, ids: Ints) -> Columns:
    """`ids` are existing series, sorted and distinct."""
    rules = Rules.of(project)
    described = (*cells.c["benchmark", "params", "provider"], *series.c["metric", "timer", "better"])
    query = select(*series.c["id", "cell_id", "unit"], *described).join_from(series, cells).order_by(series.c.id)
    rows = rows_among(connection, query, series.c.id, ids.tolist())
    return Columns(
        ids,
        [
            Series(name, parse_params(params), provider, metric, timer, better, rules.min_effect_of(name))
            for _, _, _, name, params, provider, metric, timer, better in rows
        ],
        [row[1] for row in rows],
        [row[2] for row in rows],
    )


def load_versions(connection: Connection, run_ids: Collection[int]) -> dict[int, dict[str, str]]:
    """Each run's released driver and toolchain versions."""
    return {run_id: environment.by_name for run_id, environment in load_environments(connection, run_ids).items()}


@lru_cache(maxsize=2**15)
def parse_params(text: str) -> Params:
    """A cell's stored params. The result is shared."""
    params: Params = json.loads(text)
    return params
