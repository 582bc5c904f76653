"""The list of alerts, to filter and triage in bulk, and one alert's page: what changed, where and why."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from fastapi import Response

from kernelgauge.compare.descriptions import Difference
from kernelgauge.compare.report import Item
from kernelgauge.detection.alerts import Kind, Triage
from kernelgauge.document.cells import Cell, Params
from kernelgauge.document.units import format_value
from kernelgauge_dashboard.axes import axis_values, linked_axes, varying_axes
from kernelgauge_dashboard.figures.heatmap import Tile, heatmap_figure
from kernelgauge_dashboard.figures.history import Line, history_figure
from kernelgauge_dashboard.figures.samples import samples_figure
from kernelgauge_dashboard.figures.style import BETTER, WORSE, Part
from kernelgauge_dashboard.links import Links
from kernelgauge_dashboard.rendering import ViewDep, project_router
from kernelgauge_service.actions.agents import online_gpus
from kernelgauge_service.actions.investigations.progress import AlertDetail, get_alert
from kernelgauge_service.app.dependencies import DatabaseDep, ProjectDep
from kernelgauge_service.catalog.commits import known_commits
from kernelgauge_service.catalog.gpus import all_gpus
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.catalog.settings import is_tracked
from kernelgauge_service.errors import RefusalError
from kernelgauge_service.paging import EVERYTHING, Paging
from kernelgauge_service.runs.history import Branch, load_branch
from kernelgauge_service.runs.listing import get_run
from kernelgauge_service.runs.series_history import series_history
from kernelgauge_service.storage.database import Connection
from kernelgauge_service.verdicts.alerts.detail import ChangedCell
from kernelgauge_service.verdicts.alerts.listing import (
    AlertFilter,
    AlertStatus,
    find_alert_headers,
    list_alerts,
    moves_of_series,
)
from kernelgauge_service.verdicts.compare import compare_commits

router = project_router()

_ALERTS = 100

_PROVIDER_AXIS = "provider"
_RUNS_ON_EACH_SIDE = 40
_MOST_COLUMNS = 10
_FINGERPRINT_FORMS = {"code_hash": "{:.8}", "shared_memory": "{} B", "spills": "{} words"}


@router.get("/alerts")
def alerts_page(
    view: ViewDep,
    project: ProjectDep,
    database: DatabaseDep,
    show: Literal["open", "all", AlertStatus] = "open",
    kind: Kind | None = None,
    triage: Triage | Literal["none"] | None = None,
    gpu: str | None = None,
    benchmark: str | None = None,
    branch: str | None = None,
    commit: str | None = None,
    cursor: str | None = None,
) -> Response:
    wanted = AlertFilter(
        kind=[kind] if kind else [],
        status=[] if show == "open" or show == "all" else [show],
        triage=[triage] if triage else [],
        open=True if show == "open" else None,
        gpu=gpu,
        commit=commit and commit.strip(),
        benchmark=benchmark,
        branch=branch,
    )
    with database.read() as connection:
        every = find_alert_headers(connection, project, AlertFilter())
        form: dict[str, Any] = {
            "show": show,
            "gpus": [one.name for one in all_gpus(connection, project)],
            "benchmarks": sorted({header.benchmark for header in every}),
            "branches": sorted({header.branch for header in every}),
            "tracked": is_tracked(project, branch),
        }
        try:
            count = len(find_alert_headers(connection, project, wanted))
        except RefusalError as refusal:  # too short a sha must not cost the form
            return view.render("alerts.html", status_code=refusal.status, problem=refusal, **form)
        return view.render(
            "alerts.html",
            **form,
            problem=None,
            alerts=list_alerts(connection, project, wanted, Paging(_ALERTS, cursor)),
            count=count,
            count_of_all=len(find_alert_headers(connection, project, replace(wanted, open=None, status=()))),
        )


@router.get("/alerts/{alert_id}")
def alert_page(
    view: ViewDep, project: ProjectDep, database: DatabaseDep, alert_id: str, x: str = "", y: str | None = None
) -> Response:
    with database.read() as connection:
        alert = get_alert(connection, project, alert_id)
        branch = load_branch(connection, project, alert.branch)
        # After a bisection, the alert's own commits may have no run.
        base, head = (get_run(connection, project, side.run).commit for side in (alert.before, alert.after))
        compared = compare_commits(connection, project, base, head, gpu=alert.gpu, benchmark=alert.benchmark).items
        steps = alert.investigation.steps if alert.investigation else []
        known = known_commits(connection, project, (sha for step in steps for sha in (step.base, step.commit)))
        has_agent = alert.gpu in online_gpus(connection, project)
        series_id = alert.series_id or _series_of_failure(alert, compared)
        history = _history(connection, project, view.links, branch, alert, series_id) if series_id else None
    tiles = _tiles(alert, compared)
    varying = varying_axes([tile.params for tile in tiles])
    axes = [axis for axis in dict.fromkeys([*alert.axes, *varying]) if axis in varying]
    across, down = _choose_axes(tiles, axes, x, y)
    cases = [tile.params for tile in tiles]
    drawn = {name for axis in (across, down) if axis for name in (axis, *linked_axes(cases, axis))}
    series_link = view.links.around_series(branch=alert.branch, at=alert.commit)
    return view.render(
        "alert.html",
        alert=alert,
        worst=alert.cells[0],
        constants={name: value for name, value in alert.cells[0].params.items() if name not in varying},
        fingerprint_changes=[_readable(difference) for difference in alert.fingerprint_changes],
        other_gpus=sorted(alert.other_gpus, key=lambda other: (not other.alert, other.change is None)),
        series_id=series_id,
        axes=axes,
        x=across,
        y=down,
        other_axes=[axis for axis in axes if axis not in drawn],
        row_axes=[axis for axis in axes if across and axis not in (across, *linked_axes(cases, across))],
        heatmap=heatmap_figure(tiles, across, down, series_link, alert.kind == "failure") if axes else None,
        history=history,
        samples=_samples(alert),
        investigation=alert.investigation,
        measured={"base": base, "head": head},
        known_commits=known,
        has_agent=has_agent,
    )


def _choose_axes(tiles: Sequence[Tile], axes: Sequence[str], x: str, y: str | None) -> tuple[str | None, str | None]:
    """Choose the heatmap's columns and rows. Unless the reader chose, a long axis goes down, to avoid scrolling."""
    across = x if x in axes else next((axis for axis in axes if axis != y), next(iter(axes), None))
    taken = (across, *linked_axes([tile.params for tile in tiles], across)) if across else ()
    down = next((axis for axis in (y, *axes) if axis in axes and axis not in taken), None)
    if across and down and x not in axes and y not in axes:
        columns, rows = (len(axis_values((tile.params for tile in tiles), axis)) for axis in (across, down))
        if columns > max(rows, _MOST_COLUMNS):
            return down, across
    return across, down


def _readable(difference: Difference) -> Difference:
    """Shorten a code hash, or add a unit."""
    form = _FINGERPRINT_FORMS.get(difference.field or "", "{}")
    before, after = (side and form.format(side) for side in (difference.before, difference.after))
    return replace(difference, before=before, after=after)


def _series_of_failure(alert: AlertDetail, compared: Sequence[Item]) -> int | None:
    """The series whose history a failure's page plots: the first one that the failed cell had."""
    cell = Cell(alert.benchmark, alert.cells[0].params, alert.cells[0].provider)
    failed = (item for item in compared if item.verdict == "failed")
    return min((item.series_id for item in failed if item.series_id and item.cell == cell), default=None)


def _history(
    connection: Connection, project: Project, links: Links, branch: Branch, alert: AlertDetail, series_id: int
) -> Part | None:
    history = series_history(connection, project, series_id, EVERYTHING, branch)
    points = history.items
    start, step = (branch.position_of_sha.get(sha, len(branch.commits)) for sha in (alert.base_commit, alert.commit))
    shown = [
        *[point for point in points if point.position <= start][-_RUNS_ON_EACH_SIDE * (1 + (start == step)) :],
        *[point for point in points if start < point.position < step],  # a drift's
        *[point for point in points if point.position >= step and point.position > start][:_RUNS_ON_EACH_SIDE],
    ]
    moves = moves_of_series(connection, project, series_id, branch)
    return history_figure(links, history.series.metric, [Line("", shown)], moves, focus=alert.commit) if shown else None


def _tiles(alert: AlertDetail, compared: Sequence[Item]) -> list[Tile]:
    """The alert's cells, and around them those of the same providers and metrics that did not move."""
    providers = {cell.provider for cell in alert.cells}
    metrics = {(cell.metric, cell.timer) for cell in alert.cells}
    shown = {cell.series_id for cell in alert.cells if cell.lane == alert.cells[0].lane}

    def place(cell: ChangedCell | Item) -> Params:
        return {**cell.params, _PROVIDER_AXIS: cell.provider} if len(providers) > 1 else cell.params

    tiles = [
        Tile(place(c), c.change, 1 if c.worse else -1, c.failure or _move(c, c.before, c.after), c.series_id)
        for c in alert.cells
        if c.lane == alert.cells[0].lane
    ]
    for item in sorted(compared, key=lambda item: item.lane != alert.cells[0].lane):
        if item.provider not in providers or item.head is None or item.series_id in shown:
            continue
        shown.add(item.series_id)  # in one lane only
        if alert.kind == "failure":
            tiles.append(Tile(place(item), None, 0, "runs", item.series_id))
        elif (item.metric, item.timer) in metrics:
            tiles.append(Tile(place(item), item.change, 0, _move(item, item.base, item.head), item.series_id))
    return tiles


def _move(cell: ChangedCell | Item, *values: float | None) -> str:
    return " → ".join(format_value(value, cell.unit or "") for value in values if value is not None)


def _samples(alert: AlertDetail) -> Part | None:
    worst = alert.cells[0]
    if not worst.unit or min(len(alert.before.samples), len(alert.after.samples)) < 2:
        return None
    sides = {"before": alert.before.samples, "after": alert.after.samples}
    return samples_figure(sides, worst.unit, WORSE if worst.worse else BETTER)
