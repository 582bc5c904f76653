"""The page of one series' history, with other GPU models and providers laid over it."""

from __future__ import annotations

from typing import Annotated

from fastapi import Query, Response

from kernelgauge_dashboard.axes import value_key
from kernelgauge_dashboard.figures.history import Line, history_figure
from kernelgauge_dashboard.rendering import ViewDep, project_router
from kernelgauge_dashboard.wording import short_gpu
from kernelgauge_service.app.dependencies import DatabaseDep, ProjectDep
from kernelgauge_service.paging import EVERYTHING
from kernelgauge_service.runs.history import load_branch
from kernelgauge_service.runs.series import SeriesInfo, get_series, sibling_series
from kernelgauge_service.runs.series_history import series_history
from kernelgauge_service.verdicts.alerts.listing import moves_of_series

router = project_router()

_MOST_LINES = 8
_RANGES = (50, 200, 1000)
_ROWS = 200


@router.get("/series/{series_id}")
def series_page(
    view: ViewDep,
    project: ProjectDep,
    database: DatabaseDep,
    series_id: int,
    branch: str | None = None,
    at: str | None = None,
    gpu: Annotated[list[str] | None, Query()] = None,
    provider: Annotated[list[str] | None, Query()] = None,
    last: Annotated[int, Query(ge=1, le=_RANGES[-1])] = _RANGES[1],
    log: bool = False,
) -> Response:
    with database.read() as connection:
        info = get_series(connection, project, series_id)
        siblings = [other for other in sibling_series(connection, project, info) if other.unit == info.unit]
        gpus, providers = {info.gpu, *(gpu or ())}, {value_key(info.provider), *(provider or ())}
        chosen = [info, *(s for s in siblings if s.gpu in gpus and value_key(s.provider) in providers)]
        histories = [series_history(connection, project, s.id, EVERYTHING, branch) for s in chosen[:_MOST_LINES]]
        line = load_branch(connection, project, branch)
        moves = moves_of_series(connection, project, info.id, line)
    points = histories[0].items
    start = min((point.position for point in points[-last:]), default=0)
    lines = [Line(_name(h.series, chosen), [p for p in h.items if p.position >= start][-last:]) for h in histories]
    return view.render(
        "series.html",
        info=info,
        branch=line.name,
        points=lines[0].points[::-1][:_ROWS],
        figure=history_figure(view.links, info.metric, lines, moves, focus=at, log=log) if points else None,
        moves={move.alert.id: move for move in moves},
        gpus={s.gpu: s.gpu in gpus for s in (info, *siblings)},
        providers={value_key(s.provider): value_key(s.provider) in providers for s in (info, *siblings)},
        left_out=max(len(chosen) - _MOST_LINES, 0),
        ranges={count: f"Last {count:,} runs" for count in sorted({*_RANGES, last})}
        if len(points) > _RANGES[0]
        else {},
        last=last,
        log=log,
    )


def _name(info: SeriesInfo, among: list[SeriesInfo]) -> str:
    """A line's name in the legend: its provider and GPU model, where the lines differ in them."""
    provider = [info.provider or "no provider"] if len({other.provider for other in among}) > 1 else []
    gpu = [short_gpu(info.gpu)] if len({other.gpu for other in among}) > 1 else []
    return " on ".join(provider + gpu)
