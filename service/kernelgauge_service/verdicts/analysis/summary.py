"""Writes an alert's one-sentence summary."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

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
from kernelgauge.detection.history import Columns, History
from kernelgauge.detection.lanes import Timeline
from kernelgauge.detection.tracker import Policy
from kernelgauge.document.cells import Cell, Params

_MOST_VERSIONS = 2


def version_changes(timeline: Timeline, cells: list[AlertCell]) -> list[Difference]:
    """The versions that differ between the runs before and after, for the first of the cells that has any."""
    pairs = dict.fromkeys((cell.base_run_id, cell.run_id) for cell in cells)
    sides = ([timeline.run(run).environment.by_name for run in pair] for pair in pairs)
    return next(filter(None, (environment_differences(*versions) for versions in sides)), [])


def lanes_of(cells: list[AlertCell]) -> list[str]:
    return sorted({cell.lane for cell in leading(cells) if cell.lane})


def summarise(
    alert: AlertState, history: History, gpu_columns: Columns, failed: Mapping[int, Cell], policy: Policy
) -> str:
    """Describe the cells that moved as the worst one did: in the same direction and in the same metric."""
    worst = alert.cells[0]
    columns = [column for column, one in enumerate(gpu_columns.series) if one.benchmark == alert.benchmark]
    if worst.series_id is None:
        cells, effect = alert.cells, describe_failures({str(cell.failure) for cell in alert.cells})
    else:
        column = int(gpu_columns.ids.searchsorted(worst.series_id))
        metric = gpu_columns.series[column].metric
        columns = [other for other in columns if gpu_columns.series[other].metric == metric]
        same_metric = set(gpu_columns.ids[columns].tolist())
        cells = [cell for cell in alert.cells if cell.worse == worst.worse and cell.series_id in same_metric]
        effect = f"{'drifted ' if alert.drift else ''}{describe_extent([cell.change for cell in cells])}"
        effect += describe_effect(worst.before, worst.after, worst.change, metric, gpu_columns.units[column])

    moved = {cell.cell_id for cell in cells}
    rows = np.isin(history.window.commits, [history.timeline.run(run).commit for run in {c.run_id for c in cells}])
    measured = np.isfinite(history.unsplit.values[rows if rows.any() else slice(None)]).any(0)
    shown = (set(history.stored_columns.ids[measured].tolist()), moved)
    matrix: dict[int, Params] = {
        gpu_columns.cell_ids[c]: {"provider": gpu_columns.series[c].provider, **gpu_columns.series[c].params}
        for c in columns
        if (gpu_columns.ids[c] in shown[0] or gpu_columns.cell_ids[c] in moved)
        and gpu_columns.cell_ids[c] not in policy.ignored_cells
    }
    unmeasured = {key: failed[key] for key in moved - matrix.keys() if key in failed}
    matrix |= {key: {"provider": cell.provider, **cell.params} for key, cell in sorted(unmeasured.items())}
    if worst.failure == "error" and any(is_crash(cell, "error") for cell in unmeasured.values()):
        sentence = "the script crashes outside any cell"
    else:
        sentence = (
            f"{effect} {describe_slice(list(matrix.values()), [i for i, key in enumerate(matrix) if key in moved])}"
        )
    if alert.cause == "environment" and (changes := version_changes(history.timeline, alert.cells)):
        sentence += f", with {' and '.join(change.text for change in changes[:_MOST_VERSIONS])}"
    elif names := lanes_of(alert.cells):
        sentence += f", under {' and under '.join(names)}"
    return sentence[0].upper() + sentence[1:]
