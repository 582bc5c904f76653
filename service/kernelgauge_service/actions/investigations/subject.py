"""Chooses the few cells that an investigation measures, and records their values in history."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import BaseModel
from sqlalchemy import Connection, select

from kernelgauge.compare.bisection import worst_items
from kernelgauge.compare.descriptions import environment_differences
from kernelgauge.compare.report import Item
from kernelgauge.detection.alerts import AlertCell, leading
from kernelgauge_service.actions.investigations.scheduling import InvestigationRow
from kernelgauge_service.catalog.benchmarks import parse_params
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.catalog.settings import ProjectSettings
from kernelgauge_service.runs.loading import load_versions
from kernelgauge_service.runs.series import load_columns
from kernelgauge_service.storage.tables import cells, runs
from kernelgauge_service.storage.vectors import load_vectors
from kernelgauge_service.verdicts.alerts.kernels import worst_slowdown
from kernelgauge_service.verdicts.alerts.listing import load_cells

_MOST_CONSIDERED = 50
_MOST_CONTROLS = 3


class Subject(BaseModel):
    """The cells that an investigation measures.

    The items' `base` and `head` are history's values, until a paired A/B has measured `followed` itself.
    """

    improvement: bool  # then every item has `better` reversed, so that it is bisected like a regression
    followed: list[Item]
    controls: list[Item]  # of the same benchmark, and unmoved
    card: str | None  # of the run that first showed the change
    quick: bool  # whether that run had --quick, with which a captured script has other cells
    upgrades: dict[str, str]  # the versions that changed with that run


def reversed_item(item: Item) -> Item:
    """A copy of the item with `better` and its verdict reversed."""
    twin = replace(item, better="higher" if item.better == "lower" else "lower")
    if item.verdict in ("regressed", "improved"):
        twin.verdict = "improved" if item.verdict == "regressed" else "regressed"
    return twin


def choose_subject(connection: Connection, project: Project, alert: InvestigationRow) -> Subject:
    """Choose an alert's worst cells to follow, and steady cells of its benchmark as controls."""
    everything = load_cells(connection, alert.id)
    moved = [cell for cell in leading(everything) if not cell.recovered_commit_id] or everything
    worst, improvement = moved[0], alert.kind == "improvement"
    if worst.failure:
        followed, controls = _failures(connection, alert, moved[:_MOST_CONSIDERED]), []
    else:
        levels = {cell.series_id or 0: (cell.before, cell.after) for cell in moved[:_MOST_CONSIDERED]}
        followed = _items(connection, project, alert, levels)
        controls = _controls(connection, project, alert, worst, everything)
    for item in followed:
        item.verdict = "failed" if worst.failure else "improved" if improvement else "regressed"
    if improvement:
        followed, controls = list(map(reversed_item, followed)), list(map(reversed_item, controls))
    versions = load_versions(connection, [worst.base_run_id, worst.run_id])
    upgrades = environment_differences(versions[worst.base_run_id], versions[worst.run_id])
    run = connection.execute(select(runs.c.card, runs.c.details).where(runs.c.id == worst.run_id)).one()
    return Subject(
        improvement=improvement,
        followed=worst_items(followed),
        controls=controls,
        card=run.card,
        quick=run.details.get("origin", {}).get("quick", False),
        upgrades={upgrade.name: upgrade.after or "" for upgrade in upgrades},
    )


def item_to_explain(connection: Connection, project: Project, alert: InvestigationRow) -> Item | None:
    """The alert's worst series that times the kernels, if such a one got worse."""
    if (slowdown := worst_slowdown(connection, load_cells(connection, alert.id))) is None:
        return None
    cell = slowdown.cell
    return _items(connection, project, alert, {cell.series_id or 0: (cell.before, cell.after)})[0]


def _failures(connection: Connection, alert: InvestigationRow, failed: Sequence[AlertCell]) -> list[Item]:
    query = select(cells.c.params, cells.c.provider).where(cells.c.id.in_([cell.cell_id for cell in failed]))
    return [
        Item("failed", alert.gpu, alert.benchmark, parse_params(params), provider, gates=True)
        for params, provider in connection.execute(query.order_by(cells.c.id))
    ]


def _items(
    connection: Connection, project: Project, alert: InvestigationRow, levels: dict[int, tuple[float, float]]
) -> list[Item]:
    """An item for each series in `levels` that belongs to the alert's benchmark."""
    ids = sorted(levels)
    columns = load_columns(connection, project, np.array(ids, np.int32))
    items = []
    for series_id, series, unit in zip(ids, columns.series, columns.units, strict=True):
        if series.benchmark == alert.benchmark:
            item = Item("same", alert.gpu, series.benchmark, dict(series.params), series.provider, True, series_id)
            item.metric, item.timer, item.unit, item.better = series.metric, series.timer, unit, series.better
            item.base, item.head = levels[series_id]
            items.append(item)
    return items


def _controls(
    connection: Connection, project: Project, alert: InvestigationRow, worst: AlertCell, moved: Sequence[AlertCell]
) -> list[Item]:
    """The steady series most like the worst one, because cards differ alike on kernels of one kind and size."""
    vectors = load_vectors(connection, [worst.base_run_id, worst.run_id])
    before, after = (
        dict(zip(vector.series_ids[~vector.tainted].tolist(), vector.values[~vector.tainted].tolist(), strict=True))
        for vector in (vectors[worst.base_run_id], vectors[worst.run_id])
    )
    tolerance = ProjectSettings.of(project).min_effect_of(alert.benchmark) / 2
    levels = {
        series_id: (before[series_id], after[series_id])
        for series_id in before.keys() & after.keys() - {cell.series_id for cell in moved}
        if before[series_id] > 0 and abs(after[series_id] / before[series_id] - 1) < tolerance
    }
    (model,) = _items(connection, project, alert, {worst.series_id or 0: (worst.before, worst.after)})
    alike = [
        item
        for item in _items(connection, project, alert, levels)
        if (item.metric, item.timer) == (model.metric, model.timer)
    ]
    size = math.log(abs(worst.before) or 1)
    alike.sort(key=lambda item: (item.provider != model.provider, abs(math.log(item.base or 1) - size)))
    return alike[:_MOST_CONTROLS]
