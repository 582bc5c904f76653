"""Writes an alert's one-sentence summary."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
from sqlalchemy import Connection, select, update

from kernelgauge.compare.descriptions import (
    Difference,
    describe_effect,
    describe_extent,
    describe_failures,
    describe_slice,
    environment_differences,
)
from kernelgauge.compare.outcomes import is_crash
from kernelgauge.detection.alerts import AlertCell, AlertState, leading
from kernelgauge.detection.history import Columns, measured_series
from kernelgauge.detection.lanes import Timeline
from kernelgauge.document.cells import Cell, Params
from kernelgauge.text import counted
from kernelgauge_service.catalog.benchmarks import parse_params
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.catalog.settings import ProjectSettings
from kernelgauge_service.runs.history import load_branches
from kernelgauge_service.runs.loading import VectorReader, load_timeline
from kernelgauge_service.runs.series import load_columns
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import alerts, cells, series
from kernelgauge_service.verdicts.alerts.listing import load_cells

_CELLS = select(*cells.c["id", "benchmark", "params", "provider"]).order_by(cells.c.id)
_MOST_VERSIONS = 2


def version_changes(timeline: Timeline, cells: list[AlertCell]) -> list[Difference]:
    """The versions that differ between the runs before and after, for the first of the cells that has any."""
    pairs = dict.fromkeys((cell.base_run_id, cell.run_id) for cell in cells)
    sides = ([timeline.run(run).environment.by_name for run in pair] for pair in pairs)
    return next(filter(None, (environment_differences(*versions) for versions in sides)), [])


def lanes_of(cells: list[AlertCell]) -> list[str]:
    return sorted({cell.lane for cell in leading(cells) if cell.lane})


class Summaries:
    """Describes the alerts of one branch on one GPU model. `columns` has every series of their benchmarks."""

    def __init__(self, connection: Connection, project: Project, timeline: Timeline, columns: Columns) -> None:
        self._connection, self._timeline, self._columns = connection, timeline, columns
        self._settings, self._reader = ProjectSettings.of(project), VectorReader(connection)

    def of(self, alert: AlertState) -> str:
        """Describe the cells that moved in the worst one's direction: those of its metric, and then of the next."""
        worst, columns = alert.cells[0], self._columns
        places = [at for at, one in enumerate(columns.series) if one.benchmark == alert.benchmark]
        if worst.series_id is None:
            alike, effect = alert.cells, describe_failures({str(cell.failure) for cell in alert.cells})
        else:
            column = int(columns.ids.searchsorted(worst.series_id))
            metric = columns.series[column].metric
            places = [at for at in places if columns.series[at].metric == metric]
            same_metric = set(columns.ids[places].tolist())
            alike = [cell for cell in alert.cells if cell.worse == worst.worse and cell.series_id in same_metric]
            effect = f"{'drifted ' if alert.drift else ''}{describe_extent([cell.change for cell in alike])}"
            effect += describe_effect(worst.before, worst.after, worst.change, metric, columns.units[column])

        moved, matrix = {cell.cell_id for cell in alike}, self._matrix(columns.pick(places), alike)
        rows = rows_among(self._connection, _CELLS, cells.c.id, sorted(moved - matrix.keys()))
        unmeasured = {key: Cell(name, parse_params(params), provider) for key, name, params, provider in rows}
        matrix |= {key: {"provider": cell.provider, **cell.params} for key, cell in unmeasured.items()}
        if worst.failure == "error" and any(is_crash(cell, "error") for cell in unmeasured.values()):
            sentence = "the script crashes outside any cell"
        else:
            chosen = [at for at, key in enumerate(matrix) if key in moved]
            sentence = f"{effect} {describe_slice(list(matrix.values()), chosen)}"
        sentence += self._next_metric(alert) if worst.series_id else ""
        if alert.cause == "environment" and (changes := version_changes(self._timeline, alert.cells)):
            sentence += f", with {' and '.join(change.text for change in changes[:_MOST_VERSIONS])}"
        elif names := lanes_of(alert.cells):
            sentence += f", under {' and under '.join(names)}"
        if alert.cause == "method":
            sentence += ", since the runner's method changed and checks more; no commit is to blame"
        return sentence[0].upper() + sentence[1:]

    def _next_metric(self, alert: AlertState) -> str:
        by_metric: dict[tuple[str, str], list[AlertCell]] = defaultdict(list)
        for cell in alert.cells:
            if cell.series_id and cell.worse == alert.cells[0].worse:
                column = int(self._columns.ids.searchsorted(cell.series_id))
                by_metric[self._columns.series[column].metric, self._columns.units[column]].append(cell)
        if len(by_metric) < 2:
            return ""
        (metric, unit), alike = list(by_metric.items())[1]
        effect = describe_effect(alike[0].before, alike[0].after, alike[0].change, metric, unit)
        count = counted(len({cell.cell_id for cell in alike}), "cell")
        return f", and {describe_extent([cell.change for cell in alike])}{effect} in {count}"

    def _matrix(self, columns: Columns, moved: Sequence[AlertCell]) -> dict[int, Params]:
        """By id, the cells that moved, and the project's own others that were measured at the same commits."""
        commits, keys = {self._timeline.run(cell.run_id).commit for cell in moved}, {cell.cell_id for cell in moved}
        self._reader.read(beside := [run for run in self._timeline.runs if run.commit in commits])
        measured = np.isin(columns.ids, measured_series(self._reader.vectors[run.id] for run in beside)).tolist()
        return {
            key: {"provider": one.provider, **one.params}
            for key, one, is_measured in zip(columns.cell_ids, columns.series, measured, strict=True)
            if key in keys or (is_measured and not self._settings.is_comparison_only(one.benchmark, one.provider))
        }


def rewrite_summaries(connection: Connection, project: Project, benchmarks: Collection[str]) -> None:
    """Describe these benchmarks' alerts again, under new names or rivals. The caller holds the project's lock."""
    query = select(*alerts.c["id", "gpu_id", "branch", "benchmark", "cause", "drift"])
    found: dict[tuple[str, int], list[AlertState]] = defaultdict(list)
    for row in rows_among(connection, query.where(alerts.c.project_id == project.id), alerts.c.benchmark, benchmarks):
        found[row.branch, row.gpu_id].append(AlertState(row.benchmark, row.id, cause=row.cause, drift=row.drift))
    branches = load_branches(connection, project, {branch for branch, _ in found})
    for (branch, gpu_id), own in found.items():
        timeline = load_timeline(connection, project, branches[branch].history(gpu_id))
        of_gpu = select(series.c.id).join(cells).where(series.c.gpu_id == gpu_id)
        ids = [key for (key,) in rows_among(connection, of_gpu, cells.c.benchmark, {one.benchmark for one in own})]
        summaries = Summaries(connection, project, timeline, load_columns(connection, project, np.array(sorted(ids))))
        for alert in own:
            alert.cells = load_cells(connection, alert.id)
            # One whose runs have left the history is dismissed, and keeps its words.
            if all(cell.base_run_id in timeline.order and cell.run_id in timeline.order for cell in alert.cells):
                connection.execute(update(alerts).where(alerts.c.id == alert.id).values(summary=summaries.of(alert)))
