"""Computes each GPU model's overall slowdown from commit to commit, as a geometric mean over its series."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, pairwise
from statistics import median

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from kernelgauge.detection.arrays import Floats, Ints
from kernelgauge.detection.history import Columns, revisions_of
from kernelgauge.document.units import TIME
from kernelgauge_service.catalog.gpus import Gpu, chosen_gpus
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.catalog.settings import ProjectSettings
from kernelgauge_service.runs.cache import ProjectCache
from kernelgauge_service.runs.history import Branch, PlacedRun, load_branch, window_runs
from kernelgauge_service.runs.loading import timeline_runs
from kernelgauge_service.runs.series import load_gpu_columns
from kernelgauge_service.storage.vectors import load_vectors

DEFAULT_COMMITS = 40

_HOST_METRIC = "launch_time"
_FEWEST_TURNS = 3  # switches between two cards; with fewer, a commit's step could pass for their offset
_LARGEST_LOG = 700  # beyond it, exp overflows


class TrendPoint(BaseModel):
    commit: str
    position: int
    slowdown: float = Field(description="Since the first point, as a geometric mean: 1.02 is 2% slower.")
    matched: int = Field(description="The series that this commit and an earlier one both measured.")


class Trend(BaseModel):
    gpu: str
    points: list[TrendPoint] = Field(description="Oldest first.")


_trend_cache: ProjectCache[Trend] = ProjectCache(size=32)


def trends(
    connection: Connection,
    project: Project,
    *,
    branch: str | Branch | None = None,
    gpu: str | None = None,
    count: int = DEFAULT_COMMITS,
) -> list[Trend]:
    """Each GPU model's trend over its newest `count` measured commits."""
    line = branch if isinstance(branch, Branch) else load_branch(connection, project, branch)
    found = []
    for one in chosen_gpus(connection, project, gpu):
        if rows := window_runs(line.history(one.id), commits=count):
            compute = partial(_trend, connection, project, one, line, rows)
            found.append(_trend_cache.get(connection, project, (one, line.name, count), rows, compute))
    return found


def _trend(connection: Connection, project: Project, gpu: Gpu, line: Branch, rows: Sequence[PlacedRun]) -> Trend:
    gpu_columns = load_gpu_columns(connection, project, gpu.id)
    ids = gpu_columns.ids
    vectors = load_vectors(connection, [run.id for _, run in rows])
    logs = np.full((len(rows), len(ids)), np.nan)
    for row, (_, run) in zip(logs, rows, strict=True):
        vector = vectors[run.id]
        columns = slice(None) if len(vector.values) == len(ids) else ids.searchsorted(vector.series_ids)
        row[columns] = np.log(np.where(~vector.tainted & (vector.values > 0), vector.values, np.nan))
    logs *= _directions(project, gpu_columns)
    revisions = revisions_of(timeline_runs(connection, rows), gpu_columns.series)
    logs -= card_offsets(_join_revisions(logs, revisions), [run.card for _, run in rows])[:, None]
    return Trend(gpu=gpu.name, points=list(_points(line, rows, _join_revisions(logs, revisions))))


def _join_revisions(logs: Floats, revisions: Ints) -> Floats:
    """Shift each revision of a series' timer, so that its first value equals the series' previous one."""
    if (revisions == revisions[0]).all():
        return logs
    joined, last = logs.copy(), np.full(logs.shape[1], np.nan)
    offsets = {revision: last.copy() for revision in np.unique(revisions)}
    for row, of_row in zip(joined, revisions, strict=True):
        for revision, offset in offsets.items():
            own = (of_row == revision) & ~np.isnan(row)
            first = own & np.isnan(offset)
            offset[first] = np.nan_to_num(row[first] - last[first])
            row[own] -= offset[own]
        last = np.where(np.isnan(row), last, row)
    return joined


def is_speed(metric: str, unit: str) -> bool:
    """Whether a series is the time or the rate of work on the GPU, such as tokens/s."""
    return (unit == TIME.unit or unit.endswith(("/s", "/sec"))) and metric != _HOST_METRIC


def _directions(project: Project, columns: Columns) -> Floats:
    """For each series, 1 if more is slower, -1 if it is faster, and NaN if it does not count.

    The project's own speeds count; only where it has none do memory and other units.
    """
    settings = ProjectSettings.of(project)
    described = zip(columns.series, columns.units, strict=True)
    kinds = [(one.benchmark, one.provider, one.metric, unit, one.better) for one, unit in described]
    own = {key for key in set(kinds) if not settings.is_comparison_only(key[0], key[1])}
    speeds = {key for key in own if is_speed(key[2], key[3])}
    signs = {key: 1.0 if key[4] == "lower" else -1.0 for key in speeds or own}
    return np.array([signs.get(key, np.nan) for key in kinds])


def card_offsets(logs: Floats, cards: Sequence[str | None]) -> Floats:
    """For each run, the overall speed of its card, fitted to the median steps between cards that take turns."""
    known = {card: number for number, card in enumerate(dict.fromkeys(cards))}
    heights = _mean(logs - _mean(logs, axis=0), axis=1).tolist() if len(known) > 1 else []
    steps: dict[tuple[int, int], list[float]] = defaultdict(list)
    for pair in pairwise((known[c], h) for c, h in zip(cards, heights, strict=False) if not math.isnan(h)):
        (one, before), (other, after) = sorted(pair)
        steps[one, other].append(after - before)
    usual = {pair: median(found) for pair, found in steps.items() if pair[0] != pair[1] and len(found) >= _FEWEST_TURNS}
    if not usual:
        return np.zeros(len(cards))
    unit = np.eye(len(known))
    offsets = np.linalg.lstsq([unit[other] - unit[one] for one, other in usual], list(usual.values()), rcond=None)[0]
    return np.array([offsets[known[card]] for card in cards])


def _points(line: Branch, rows: Sequence[PlacedRun], logs: Floats) -> Iterator[TrendPoint]:
    """One point for each commit. A series that a commit leaves out keeps its last value, so partial runs count less."""
    last, level = np.full(logs.shape[1], np.nan), 0.0
    for position, of_commit in groupby(range(len(rows)), lambda row: rows[row].position):
        now = _mean(logs[list(of_commit)], axis=0)
        measured, known = ~np.isnan(now), ~np.isnan(last)
        if measured.any():
            matched = measured & known
            level += float((now - last)[matched].sum()) / max(int(known.sum()), 1)
            last[measured] = now[measured]
            sha, slowdown = line.commits[position].sha, math.exp(min(level, _LARGEST_LOG))
            yield TrendPoint(commit=sha, position=position, slowdown=slowdown, matched=matched.sum())


def _mean(values: Floats, axis: int) -> Floats:
    """The mean of the values that are not NaN. Unlike `nanmean`, it does not warn where there are none."""
    present = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(values.sum(axis, where=present) / present.sum(axis))
