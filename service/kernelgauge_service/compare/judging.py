"""Loads both sides of a comparison on one GPU model, or on two, and has them judged."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from kernelgauge.comparing.items import Ancestor, Evidence, Labels, Outcome, failed_cells, list_items
from kernelgauge.comparing.report import Item
from kernelgauge.detection import Window, compare_runs, compare_with_history
from kernelgauge_service.catalog.gpus import Gpu
from kernelgauge_service.commits.evidence import Lineage, nearest_runs
from kernelgauge_service.compare.baseline import older_runs, recent_runs
from kernelgauge_service.compare.refuted import refuted_alerts, taint_refuted
from kernelgauge_service.history.branches import PlacedRun
from kernelgauge_service.history.runs import Run
from kernelgauge_service.history.windows import Columns, RunData, load_runs
from kernelgauge_service.projects import Project
from kernelgauge_service.runs.outcomes import gates, load_repeats_outcomes
from kernelgauge_service.series.directory import all_columns, pick
from kernelgauge_service.series.memory import Memory
from kernelgauge_service.settings.model import Rules

_judged: Memory[list[Item]] = Memory(size=4)  # for the next page, or another filter


class Past(NamedTuple):
    """The part of a branch that a head is judged against."""

    data: RunData
    rows: list[PlacedRun]
    base_rows: list[PlacedRun]  # the nearest measured commit's
    position: int  # of the base
    truncated: bool
    ancestors: dict[int, Ancestor]


@dataclass(frozen=True)
class Judge:
    connection: Connection
    project: Project
    rules: Rules
    benchmark: str | None

    def against_ancestors(self, gpu: Gpu, base: Lineage | None, head: Sequence[Run]) -> list[Item]:
        """The series that the head or the base measured, each against the nearest commit that has it."""
        subject = (gpu, base and base.line[base.position], tuple(run.id for run in head), self.benchmark)
        judge = partial(self._against_ancestors, gpu, base, head)
        return _judged.recall(self.connection, self.project, subject, self.digest(gpu, base), judge)

    def digest(self, gpu: Gpu, base: Lineage | None) -> object:
        """Changes whenever the past does."""
        return base and (base.digest(gpu.id), refuted_alerts(self.connection, gpu.id))

    def _against_ancestors(self, gpu: Gpu, base: Lineage | None, head: Sequence[Run]) -> list[Item]:
        labels, history, position, window, outcomes, failures = self.evidence(gpu, base, head)
        return list_items(labels, compare_with_history(history, position, window), window, outcomes, failures)

    def evidence(self, gpu: Gpu, base: Lineage | None, head: Sequence[Run], *, look_ahead: bool = False) -> Evidence:
        past = self.past(gpu, base, head, look_ahead=look_ahead)
        outcomes = self.outcomes([run.id for run in head])
        return Evidence(
            replace(self._labels(gpu, past.data.columns), ancestors=past.ancestors),
            past.data.window(past.rows, truncated=past.truncated),
            past.position,
            past.data.window([PlacedRun(past.position + 1, run) for run in head]),
            outcomes,
            self.failures(past.data, past.base_rows) if outcomes else {},
        )

    def past(
        self, gpu: Gpu, base: Lineage | None, head: Sequence[Run], also: Sequence[int] = (), *, look_ahead: bool = False
    ) -> Past:
        """For the series of the head, of the base, and those `also` named. `look_ahead` adds the base's successor."""
        history, position = (base.history(gpu.id), base.position) if base else ([], 0)
        base_rows = nearest_runs(history, position)
        measuring = [*(PlacedRun(position + 1, run) for run in head), *base_rows]
        rows = [p for p in recent_runs(history, position) if p.position <= position or p.run not in head]
        if look_ahead and rows and rows[-1].position <= position:
            following = next((placed.position for placed in history if placed.position > position), None)
            rows += [placed for placed in history if placed.position == following]
        data = self._load(gpu, measuring, rows, also)
        if older := older_runs(self.connection, history, rows, data.vectors, data.columns.ids):
            rows = older + rows
            data = self._load(gpu, measuring, rows, also)
        data = taint_refuted(self.connection, gpu.id, data, (run for _, run in rows if run not in head))
        ancestors = {at: Ancestor(base.line[at].sha, position - at) for at, _ in rows} if base else {}
        return Past(data, rows, base_rows, position, bool(rows) and rows[0] != history[0], ancestors)

    def against_other_gpu(self, base_gpu: Gpu, base: Lineage, gpu: Gpu, head: Lineage) -> list[Item]:
        """The head's series, and those that only the base has, matched by cell, metric and timer."""
        subject = (base_gpu, base.line[base.position], gpu, head.line[head.position], self.benchmark)
        judge = partial(self._against_other_gpu, base_gpu, base, gpu, head)
        return _judged.recall(
            self.connection, self.project, subject, (base.digest(base_gpu.id), head.digest(gpu.id)), judge
        )

    def _against_other_gpu(self, base_gpu: Gpu, base_line: Lineage, gpu: Gpu, head_line: Lineage) -> list[Item]:
        history = head_line.history(gpu.id)
        base_rows = nearest_runs(base_line.history(base_gpu.id), base_line.position)
        head_rows, rows = nearest_runs(history, head_line.position), recent_runs(history, head_line.position)
        base, head = self._load(base_gpu, base_rows), self._load(gpu, head_rows, rows)
        place: dict[object, int] = {}
        head_places, base_places = (
            [place.setdefault(key, len(place)) for key in _keys(data.columns)] for data in (head, base)
        )
        rest = pick(base.columns, [column for column, at in enumerate(base_places) if at >= len(head_places)])
        columns = Columns(
            np.concatenate([head.columns.ids, rest.ids]),
            head.columns.series + rest.series,
            head.columns.cell_ids + rest.cell_ids,
            head.columns.units + rest.units,
        )
        head_window = _widened(head.window(head_rows), columns, head_places)
        # Without a history, the differences between the models would pass for noise.
        past = head.window(rows, truncated=len(rows) < len(history))
        noise = replace(_widened(past, columns, head_places), cards=past.cards, environments=past.environments)
        comparison = compare_runs(_widened(base.window(base_rows), columns, base_places), head_window, noise)
        outcomes = self.outcomes([run.id for _, run in head_rows])
        return list_items(self._labels(gpu, columns), comparison, head_window, outcomes, self.failures(base, base_rows))

    def _load(
        self, gpu: Gpu, rows: Sequence[PlacedRun], more: Sequence[PlacedRun] = (), also: Sequence[int] = ()
    ) -> RunData:
        """The columns are the series that `rows` measured, and those `also` named."""
        data = load_runs(self.connection, self.project, [*more, *rows], series_ids=())
        known = all_columns(self.connection, self.project, gpu.id)
        wanted = np.isin(known.ids, also)
        for _, run in rows:
            wanted[known.ids.searchsorted(data.vectors[run.id].series_ids)] = True
        if self.benchmark:
            wanted &= np.array([one.benchmark == self.benchmark for one in known.series], np.bool_)
        return replace(data, columns=known if wanted.all() else pick(known, np.flatnonzero(wanted).tolist()))

    def _labels(self, gpu: Gpu, columns: Columns) -> Labels:
        gating = cache(partial(gates, self.rules))
        flags = [gating(one.benchmark, one.provider) for one in columns.series]
        return Labels(gpu.name, columns.cell_ids, columns.units, columns.ids.tolist(), flags)

    def outcomes(self, run_ids: Sequence[int]) -> list[Outcome]:
        return load_repeats_outcomes(self.connection, self.project, self.rules, run_ids, self.benchmark)

    def failures(self, data: RunData, rows: Sequence[PlacedRun]) -> dict[Hashable, Outcome]:
        outcomes = self.outcomes([run.id for _, run in rows])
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
