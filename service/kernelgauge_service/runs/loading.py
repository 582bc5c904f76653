"""Loads stored runs in the form that the statistics take: environments, timelines, values and failures."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from itertools import groupby, islice
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from sqlalchemy import ColumnElement, Connection, Engine, Text, select

from kernelgauge.compare.outcomes import Outcome, script_sources
from kernelgauge.detection import lanes
from kernelgauge.detection.arrays import Ints
from kernelgauge.detection.history import RunVector
from kernelgauge.detection.lanes import Environment, Timeline
from kernelgauge.document.cells import Cell
from kernelgauge.document.schema import FAILED_STATUSES
from kernelgauge_service.catalog.benchmarks import parse_params, renames
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.catalog.settings import own_package_names
from kernelgauge_service.runs.history import PlacedRun
from kernelgauge_service.storage.bulk import rows_among, runs_that_may_contain
from kernelgauge_service.storage.tables import cells, measurements, outcomes, runs
from kernelgauge_service.storage.vectors import load_vectors

_SEARCHES = 4  # each reaches series that are measured more rarely: nightly, then weekly, and so on

_ENVIRONMENTS = select(
    runs.c.id,
    *(runs.c.details[part].cast(Text) for part in ("environment", "local_builds", "timer_revisions", "check_revision")),
)
_OUTCOMES = select(
    *outcomes.c["run_id", "cell_id", "status", "message", "tainted"], *cells.c["benchmark", "params", "provider"]
).join_from(outcomes, cells)
_FAILURES = _OUTCOMES.where(outcomes.c.status.in_(FAILED_STATUSES), outcomes.c.tainted.is_(None))

# A stored run never changes, and its id is never used again.
_environments: WeakKeyDictionary[Engine, dict[int, Environment]] = WeakKeyDictionary()


def load_environments(connection: Connection, run_ids: Collection[int]) -> dict[int, Environment]:
    """Each run's environment, by run id."""
    known = _environments.setdefault(connection.engine, {})

    @cache
    def parse(*texts: str | None) -> Environment:
        reported, local_builds, revisions, checks = (json.loads(text or "null") for text in texts)
        return Environment.of(reported or {}, local_builds or (), revisions or {}, checks or 1)

    rows = rows_among(connection, _ENVIRONMENTS, runs.c.id, [one for one in run_ids if one not in known])
    known.update({run_id: parse(*texts) for run_id, *texts in rows})
    return {run_id: known[run_id] for run_id in run_ids}


def timeline_runs(connection: Connection, rows: Sequence[PlacedRun]) -> list[lanes.Run]:
    """Convert runs to the statistics' own type. A `Timeline` then assigns their lanes."""
    environments = load_environments(connection, [run.id for _, run in rows])
    return [lanes.Run(run.id, position, run.time, run.card, environments[run.id]) for position, run in rows]


def load_timeline(
    connection: Connection, project: Project, rows: Sequence[PlacedRun], commit_ids: Sequence[int] = ()
) -> Timeline:
    return Timeline(timeline_runs(connection, rows), commit_ids, own_package_names(project))


def first_rounds(nearest_first: Iterable[lanes.Run], count: int) -> list[lanes.Run]:
    """The runs of the first `count` rounds. A round is the runs of one commit on one day."""
    return [run for _, own in islice(groupby(nearest_first, lambda run: run.round), count) for run in own]


class VectorReader:
    """Reads the values of some runs, and searches further runs for series that those seldom measure."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.vectors: dict[int, RunVector] = {}

    def read(self, wanted: Iterable[lanes.Run]) -> None:
        self.vectors |= load_vectors(self._connection, {run.id for run in wanted} - self.vectors.keys())

    def count(self, among: Iterable[lanes.Run], series_ids: Ints) -> Ints:
        """Count each series' untainted values in those of the runs that have been read."""
        counts = np.zeros(len(series_ids), int)
        for vector in (self.vectors[run.id] for run in among if run.id in self.vectors):
            same = np.array_equal(series_ids, vector.series_ids)
            counts += ~vector.tainted if same else np.isin(series_ids, vector.series_ids[~vector.tainted])
        return counts

    def search(self, nearest_first: Sequence[lanes.Run], series_ids: Ints, least: int, rounds: int) -> Ints:
        """Read further runs, `rounds` at a time, until each series has `least` values. Returns those with none."""
        unread = [run for run in nearest_first if run.id not in self.vectors]
        counts = self.count(nearest_first, series_ids)
        for _ in range(_SEARCHES if unread else 0):
            scarce = series_ids[counts < least]
            containing = runs_that_may_contain(
                self._connection, (r.id for r in unread), measurements.c.series_id, scarce
            )
            unread = [run for run in unread if run.id in containing]
            if not (batch := first_rounds(unread, rounds)):
                break
            self.read(batch)
            counts, unread = counts + self.count(batch, series_ids), unread[len(batch) :]
        return np.asarray(series_ids[counts == 0])


def load_versions(connection: Connection, run_ids: Collection[int]) -> dict[int, dict[str, str]]:
    """Each run's released driver and toolchain versions."""
    return {run_id: environment.by_name for run_id, environment in load_environments(connection, run_ids).items()}


def load_outcomes(connection: Connection, run_ids: Sequence[int], *conditions: ColumnElement[bool]) -> list[Outcome]:
    """The cells without a number in these runs, sorted by cell and then by run. Each `key` is a cell's id."""
    return _as_outcomes(rows_among(connection, _OUTCOMES.where(*conditions), outcomes.c.run_id, run_ids), run_ids)


def load_failures(connection: Connection, run_ids: Sequence[int]) -> list[Outcome]:
    """The cells that failed in these runs, unless tainted: another process may have taken their memory or time."""
    return _as_outcomes(rows_among(connection, _FAILURES, outcomes.c.run_id, run_ids), run_ids)


def _as_outcomes(rows: Iterable[Any], run_ids: Sequence[int]) -> list[Outcome]:
    place = {run_id: at for at, run_id in enumerate(run_ids)}
    found = sorted(rows, key=lambda row: (row[1], place[row[0]]))
    return [
        Outcome(run_id, key, Cell(name, parse_params(params), provider), status, message, tainted is not None)
        for run_id, key, status, message, tainted, name, params, provider in found
    ]


def load_script_sources(connection: Connection, project: Project, run_ids: Sequence[int]) -> dict[int, dict[str, str]]:
    """For each run, the script that each benchmark came from, by the benchmark's current name."""
    renamed = renames(connection, project.id)
    origins = dict(rows_among(connection, select(runs.c.id, runs.c.details["origin"]), runs.c.id, run_ids))
    return {
        run_id: {renamed.get(name, name): source for name, source in script_sources(origins[run_id]).items()}
        for run_id in run_ids
    }
