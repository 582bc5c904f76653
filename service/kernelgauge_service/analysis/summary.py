"""The sentence that stands for an alert."""

from __future__ import annotations

import statistics

import numpy as np

from kernelgauge.explanations.differences import Difference, environment_differences
from kernelgauge.explanations.effects import describe_effect, describe_failures
from kernelgauge.explanations.slices import describe_slice
from kernelgauge_service.analysis.findings import Finding
from kernelgauge_service.analysis.stretch import Stretch

_UNEVEN = 0.7  # if the typical cell moved by less than this share of the worst, the sentence says "up to"
_MOST_VERSIONS = 2


def version_changes(stretch: Stretch, finding: Finding) -> list[Difference]:
    versions = stretch.data.versions
    pairs = dict.fromkeys((cell.base_run_id, cell.run_id) for cell in finding.cells)
    return next(filter(None, (environment_differences(versions[old], versions[new]) for old, new in pairs)), [])


def summarise(stretch: Stretch, finding: Finding) -> str:
    is_script = any(cell.cell_id not in stretch.columns_of_cell for cell in finding.cells)
    sentence = "the script crashes outside any cell" if is_script else _describe_cells(stretch, finding)
    if finding.cause == "environment" and (changes := version_changes(stretch, finding)):
        sentence += f", with {' and '.join(change.text for change in changes[:_MOST_VERSIONS])}"
    return sentence[0].upper() + sentence[1:]


def _describe_cells(stretch: Stretch, finding: Finding) -> str:
    """It speaks of the cells that moved as the worst one did: the same way, in the same metric."""
    columns, worst = stretch.data.columns, finding.cells[0]
    comparable = stretch.columns_of_benchmark[finding.benchmark]
    if (column := stretch.column_of(worst.series_id)) is None:
        cells, effect = finding.cells, describe_failures({str(cell.failure) for cell in finding.cells})
    else:
        metric = columns.series[column].metric
        comparable = [other for other in comparable if columns.series[other].metric == metric]
        same_metric = set(columns.ids[comparable].tolist())
        cells = [cell for cell in finding.cells if cell.worse == worst.worse and cell.series_id in same_metric]
        effect = describe_effect(worst.before, worst.after, worst.change, metric, columns.units[column])
        if worst.change and statistics.median(abs(cell.change or 0) for cell in cells) < _UNEVEN * abs(worst.change):
            effect = f"up to {effect}"

    moved = {cell.cell_id for cell in cells}
    rows = stretch.window.commits == finding.commit
    measured = np.isfinite(stretch.window.values[rows][:, comparable]).any(axis=0).tolist()
    matrix = {
        columns.cell_ids[c]: {"provider": columns.series[c].provider, **columns.series[c].params}
        for c, present in zip(comparable, measured, strict=True)
        if present or columns.cell_ids[c] in moved
    }
    where = describe_slice(list(matrix.values()), [index for index, cell_id in enumerate(matrix) if cell_id in moved])
    return f"{'drifted ' if finding.drift else ''}{effect} {where}"
