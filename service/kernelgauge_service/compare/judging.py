"""Loads both sides of a comparison on one GPU model, or on two, and has them judged."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from kernelgauge.comparing.items import Ancestor, Labels, failed_cells, list_items
from kernelgauge.comparing.report import Item
from kernelgauge.detection import Window, compare_runs, compare_with_history
from kernelgauge_service.catalog.gpus import Gpu
from kernelgauge_service.commits.evidence import Lineage, nearest_runs
from kernelgauge_service.compare.baseline import baseline_runs, later_runs
from kernelgauge_service.history.branches import PlacedRun
from kernelgauge_service.history.runs import Run
from kernelgauge_service.history.windows import Columns, RunData, load_runs
from kernelgauge_service.projects import Project
from kernelgauge_service.runs.outcomes import gates, load_outcomes
from kernelgauge_service.settings.model import Rules
from kernelgauge_service.storage.tables import cells, series
from kernelgauge_service.storage.vectors import load_vectors


@dataclass(frozen=True)
class Judge:
    connection: Connection
    project: Project
    rules: Rules
    benchmark: str | None

    def against_ancestors(self, gpu: Gpu, base: Lineage | None, head: Sequence[Run]) -> list[Item]:
        """The series that the head or the base measured, each against the nearest commit that has it."""
        history, position = (base.history(gpu.id), base.position) if base else ([], 0)
        head_rows = [PlacedRun(position + 1, run) for run in head]
        base_rows = nearest_runs(history, position)
        wanted = self._series_of(head_rows)
        rows = baseline_runs(self.connection, history, position, wanted)
        if rows:
            rows += [placed for placed in later_runs(history, position, rows) if placed.run not in head]
        data = load_runs(
            self.connection, self.project, [*rows, *head_rows], np.union1d(wanted, self._series_of(base_rows))
        )
        truncated = bool(rows) and rows[0] != history[0]
        head_window = data.window(head_rows)
        comparison = compare_with_history(data.window(rows, truncated=truncated), position, head_window)
        ancestors = {at: Ancestor(base.line[at].sha, position - at) for at, _ in rows} if base else {}
        labels = replace(self._labels(gpu, data.columns), ancestors=ancestors)
        outcomes = load_outcomes(self.connection, self.rules, [run.id for run in head], self.benchmark)
        failures = self._failures(data, base_rows) if outcomes else set()
        return list_items(labels, comparison, head_window, outcomes, failures)

    def against_other_gpu(self, gpu: Gpu, base_rows: Sequence[PlacedRun], head_rows: Sequence[PlacedRun]) -> list[Item]:
        """The head's series, and those that only the base has, matched by cell, metric and timer."""
        sides = [
            load_runs(self.connection, self.project, rows, self._series_of(rows)) for rows in (base_rows, head_rows)
        ]
        base, head = sides
        place: dict[object, int] = {}
        head_places, base_places = (
            [place.setdefault(key, len(place)) for key in _keys(data.columns)] for data in (head, base)
        )
        only_base = [column for column, at in enumerate(base_places) if at >= len(head_places)]
        columns = Columns(
            np.concatenate([head.columns.ids, base.columns.ids[only_base]]),
            head.columns.series + [base.columns.series[column] for column in only_base],
            head.columns.cell_ids + [base.columns.cell_ids[column] for column in only_base],
            head.columns.units + [base.columns.units[column] for column in only_base],
        )
        head_window = _widened(head.window(head_rows), columns, head_places)
        comparison = compare_runs(_widened(base.window(base_rows), columns, base_places), head_window)
        outcomes = load_outcomes(self.connection, self.rules, [run.id for _, run in head_rows], self.benchmark)
        return list_items(
            self._labels(gpu, columns), comparison, head_window, outcomes, self._failures(base, base_rows)
        )

    def _series_of(self, rows: Iterable[PlacedRun]) -> NDArray[np.int32]:
        vectors = load_vectors(self.connection, [run.id for _, run in rows]).values()
        ids = np.unique(np.concatenate([np.empty(0, np.int32), *(vector.series_ids for vector in vectors)]))
        if not self.benchmark:
            return ids
        of_benchmark = (cells.c.project_id == self.project.id, cells.c.benchmark == self.benchmark)
        allowed = self.connection.scalars(select(series.c.id).join(cells).where(*of_benchmark)).all()
        return ids[np.isin(ids, allowed)]

    def _labels(self, gpu: Gpu, columns: Columns) -> Labels:
        keys = [(described.benchmark, described.provider) for described in columns.series]
        gating = {key: gates(self.rules, *key) for key in set(keys)}
        return Labels(gpu.name, columns.cell_ids, columns.units, columns.ids.tolist(), [gating[key] for key in keys])

    def _failures(self, data: RunData, rows: Sequence[PlacedRun]) -> set[Hashable]:
        outcomes = load_outcomes(self.connection, self.rules, [run.id for _, run in rows], self.benchmark)
        return failed_cells(data.window(rows), data.columns.cell_ids, outcomes)


def _keys(columns: Columns) -> list[object]:
    described = zip(columns.cell_ids, columns.series, columns.units, strict=True)
    return [(cell_id, one.metric, one.timer, one.better, unit) for cell_id, one, unit in described]


def _widened(window: Window, columns: Columns, places: list[int]) -> Window:
    """Without cards or fingerprints: between two models, their differences are the point and not noise."""
    shape = (len(window.commits), len(columns.ids))
    values, spread, tainted = np.full(shape, np.nan), np.full(shape, np.nan), np.zeros(shape, np.bool_)
    values[:, places], spread[:, places], tainted[:, places] = window.values, window.spread, window.tainted
    return Window(columns.series, window.commits, values, tainted, spread)
