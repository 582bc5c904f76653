"""Loads runs as the arrays that the statistics take."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Text, select

from kernelgauge.cells import Params
from kernelgauge.detection import Series, Window
from kernelgauge.explanations.differences import released_versions
from kernelgauge_service.history.branches import PlacedRun
from kernelgauge_service.projects import Project
from kernelgauge_service.settings.model import Rules
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import cells, runs, series
from kernelgauge_service.storage.vectors import RunVector, load_vectors


@dataclass(frozen=True)
class Columns:
    """The series of some windows, by column, in rising order of id."""

    ids: NDArray[np.int32]
    series: list[Series]  # with the project's minimum effects; equal params share one dict, so change none
    cell_ids: list[int]
    units: list[str]


@dataclass(frozen=True)
class RunData:
    """Loaded runs. Windows cut from them share their columns, and their numbers for cards and environments."""

    columns: Columns
    vectors: dict[int, RunVector]
    versions: dict[int, dict[str, str]]  # by run: the released ones
    cards: dict[int, int]
    environments: dict[int, int]

    def window(self, rows: Sequence[PlacedRun], *, truncated: bool = False) -> Window:
        ids, shape = self.columns.ids, (len(rows), len(self.columns.ids))
        values, spread = np.full(shape, np.nan), np.full(shape, np.nan, np.float32)
        tainted, fingerprints = np.zeros(shape, np.bool_), np.zeros(shape, np.int32)
        for row, (_, run) in enumerate(rows):
            vector = self.vectors[run.id]
            source, target = _match(vector.series_ids, ids)
            values[row, target] = vector.values[source]
            spread[row, target] = vector.spreads[source]
            tainted[row, target] = vector.tainted[source]
            fingerprints[row, target] = vector.fingerprint_ids[source]
        return Window(
            self.columns.series,
            np.array([position for position, _ in rows], np.int64),
            values,
            tainted,
            spread,
            fingerprints,
            cards=np.array([self.cards[run.id] for _, run in rows], np.int64),
            environments=np.array([self.environments[run.id] for _, run in rows], np.int64),
            truncated=truncated,
        )


def load_runs(
    connection: Connection, project: Project, rows: Iterable[PlacedRun], series_ids: Collection[int] | None = None
) -> RunData:
    """Load one GPU model's runs. The columns are `series_ids`, or else every series that one of the runs measured."""
    wanted = {run.id: run for _, run in rows}
    vectors = load_vectors(connection, wanted)
    ids = measured_series(vectors.values()) if series_ids is None else np.unique(np.fromiter(series_ids, np.int32))
    versions = load_versions(connection, project, wanted)
    return RunData(
        load_columns(connection, project, ids),
        vectors,
        versions,
        cards=_numbered({run.id: run.card for run in wanted.values()}),
        environments=_numbered({run_id: frozenset(versions[run_id].items()) for run_id in wanted}),
    )


def measured_series(vectors: Iterable[RunVector]) -> NDArray[np.int32]:
    distinct = {vector.series_ids.tobytes(): vector.series_ids for vector in vectors}
    return np.unique(np.concatenate([np.empty(0, np.int32), *distinct.values()]))


def load_columns(connection: Connection, project: Project, ids: NDArray[np.int32]) -> Columns:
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


def load_versions(connection: Connection, project: Project, run_ids: Iterable[int]) -> dict[int, dict[str, str]]:
    """Each run's released driver and toolchain versions. Runs in one environment share a dict."""

    @cache
    def parse(*texts: str | None) -> dict[str, str]:
        environment, local_builds = (json.loads(text or "null") for text in texts)
        return released_versions(environment or {}, local_builds or (), project.name)

    query = select(runs.c.id, *(runs.c.details[part].cast(Text) for part in ("environment", "local_builds")))
    return {run_id: parse(*texts) for run_id, *texts in rows_among(connection, query, runs.c.id, run_ids)}


@lru_cache(maxsize=2**15)
def parse_params(text: str) -> Params:
    """A cell's stored params. The result is shared."""
    params: Params = json.loads(text)
    return params


def _match(have: NDArray[np.int32], want: NDArray[np.int32]) -> tuple[Any, Any]:
    """Where the ids that both hold are in each."""
    if np.array_equal(have, want):
        return slice(None), slice(None)
    return np.intersect1d(have, want, assume_unique=True, return_indices=True)[1:]


def _numbered(keys: dict[int, object]) -> dict[int, int]:
    """Equal numbers for equal keys, and 0 for an empty one."""
    numbers: dict[object, int] = {}
    return {run_id: numbers.setdefault(key, len(numbers) + 1) if key else 0 for run_id, key in keys.items()}
