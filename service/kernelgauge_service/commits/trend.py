"""One line for each GPU model: how much slower or faster everything has become."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from kernelgauge.units import BYTE_RATE, FLOP_RATE, TIME
from kernelgauge_service.catalog.gpus import Gpu, chosen_gpus
from kernelgauge_service.history.branches import Branch, PlacedRun, load_branch, window_runs
from kernelgauge_service.projects import Project
from kernelgauge_service.series.directory import all_columns
from kernelgauge_service.series.memory import Memory
from kernelgauge_service.settings.model import Rules
from kernelgauge_service.storage.vectors import RunVector, load_vectors

DEFAULT_COMMITS = 40

_SPEED_UNITS = (TIME.unit, BYTE_RATE.unit, FLOP_RATE.unit)
_HOST_METRIC = "launch_time"
_LARGEST_LOG = 700  # beyond it, exp overflows


class TrendPoint(BaseModel):
    commit: str
    position: int
    slowdown: float = Field(description="Since the first point, as a geometric mean: 1.02 is 2% slower.")
    matched: int = Field(description="The series that this commit and an earlier one both measured.")


class Trend(BaseModel):
    gpu: str
    points: list[TrendPoint] = Field(description="Oldest first.")


_trends: Memory[Trend] = Memory(size=32)


def trends(
    connection: Connection,
    project: Project,
    *,
    branch: str | Branch | None = None,
    gpu: str | None = None,
    count: int = DEFAULT_COMMITS,
) -> list[Trend]:
    """Over each GPU's newest `count` measured commits."""
    line = branch if isinstance(branch, Branch) else load_branch(connection, project, branch)
    found = []
    for one in chosen_gpus(connection, project, gpu):
        if rows := window_runs(line.history(one.id), commits=count):
            work = partial(_trend, connection, project, one, line, rows)
            found.append(_trends.recall(connection, project, (one, line.name, count), rows, work))
    return found


def _trend(connection: Connection, project: Project, gpu: Gpu, line: Branch, rows: Sequence[PlacedRun]) -> Trend:
    vectors = load_vectors(connection, [run.id for _, run in rows])
    return Trend(gpu=gpu.name, points=list(_points(line, rows, vectors, *_directions(connection, project, gpu))))


def _directions(connection: Connection, project: Project, gpu: Gpu) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """The GPU's series, and for each 1 if more is slower, -1 if it is faster, and NaN if it does not count.

    The project's own speeds count; only where it has none do memory and other units.
    """
    rules = Rules.of(project)
    columns = all_columns(connection, project, gpu.id)
    described = zip(columns.series, columns.units, strict=True)
    kinds = [(one.benchmark, one.provider, one.metric, unit, one.better) for one, unit in described]
    own = {key for key in set(kinds) if not rules.is_comparison_only(key[0], key[1])}
    speeds = {key for key in own if key[3] in _SPEED_UNITS and key[2] != _HOST_METRIC}
    signs = {key: 1.0 if key[4] == "lower" else -1.0 for key in speeds or own}
    return columns.ids, np.array([signs.get(key, np.nan) for key in kinds])


def _points(
    line: Branch,
    rows: Sequence[PlacedRun],
    vectors: dict[int, RunVector],
    ids: NDArray[np.int32],
    directions: NDArray[np.float64],
) -> Iterator[TrendPoint]:
    """A series that a commit leaves out keeps its last value, so a partial run moves only its own share."""
    last, level = np.full(len(ids), np.nan), 0.0
    for position, of_commit in groupby(rows, lambda placed: placed.position):
        total, count = np.zeros(len(ids)), np.zeros(len(ids))
        for _, run in of_commit:
            vector = vectors[run.id]
            usable = ~vector.tainted & (vector.values > 0)
            columns = slice(None) if len(usable) == len(ids) else ids.searchsorted(vector.series_ids)
            total[columns] += np.log(np.where(usable, vector.values, 1))
            count[columns] += usable
        with np.errstate(invalid="ignore"):
            now = total / count * directions
        measured, known = ~np.isnan(now), ~np.isnan(last)
        if measured.any():
            matched = measured & known
            level += float((now - last)[matched].sum()) / max(int(known.sum()), 1)
            last[measured] = now[measured]
            slowdown = math.exp(min(level, _LARGEST_LOG))
            yield TrendPoint(
                commit=line.commits[position].sha, position=position, slowdown=slowdown, matched=matched.sum()
            )
