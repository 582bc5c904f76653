"""The list of benchmarks, and one benchmark's providers over an axis."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from fastapi import Response

from kernelgauge_dashboard.axes import axis_values, longest_axis, select_line, value_key, varying_axes
from kernelgauge_dashboard.figures.providers import Curve, providers_figure
from kernelgauge_dashboard.quantities import SPEED_UP, offered_quantities
from kernelgauge_dashboard.rendering import ViewDep, project_router
from kernelgauge_dashboard.sorting import sorted_gpus, urgency
from kernelgauge_dashboard.wording import short_sha, shorten
from kernelgauge_service.app.dependencies import DatabaseDep, ProjectDep
from kernelgauge_service.catalog.benchmarks import get_benchmark, list_benchmarks
from kernelgauge_service.catalog.gpus import find_gpu
from kernelgauge_service.paging import Paging
from kernelgauge_service.runs.activity import list_gpus
from kernelgauge_service.runs.results import CellResult
from kernelgauge_service.runs.values import benchmark_values, commits_that_measured
from kernelgauge_service.verdicts.alerts.listing import AlertFilter, find_alert_headers, list_alerts

router = project_router()

_BENCHMARKS = 300
_COMMITS = 200
_ALERTS = 10
_FIXED_AXIS = "at."  # `at.dim=4096` fixes an axis, whatever it is called
_USUAL_BASELINES = ("torch", "pytorch", "eager", "huggingface")


@router.get("/benchmarks")
def benchmarks_page(view: ViewDep, project: ProjectDep, database: DatabaseDep, cursor: str | None = None) -> Response:
    with database.read() as connection:
        every = list_benchmarks(connection, project)
        headers = find_alert_headers(connection, project, AlertFilter(open=True))
    open_alerts = defaultdict(list)
    for header in sorted(headers, key=urgency):
        open_alerts[header.benchmark].append(header)
    shown, following = Paging(_BENCHMARKS, cursor).cut(every, lambda info: info.name)
    return view.render("benchmarks.html", benchmarks=shown, next=following, open_alerts=open_alerts)


@router.get("/benchmark")
def benchmark_page(
    view: ViewDep,
    project: ProjectDep,
    database: DatabaseDep,
    name: str,
    gpu: str | None = None,
    commit: str | None = None,
    x: str | None = None,
    show: str = "",
    over: str = "",
    log: Literal["auto", "none", "x", "y", "both"] = "auto",
) -> Response:
    with database.read() as connection:
        info = get_benchmark(connection, project, name)
        if not (gpu or commit):
            active = [one for one in sorted_gpus(list_gpus(connection, project)) if one.name in info.gpus]
            gpu = min(active, key=lambda one: (one.commits_behind is None, one.commits_behind)).name if active else None
        values = benchmark_values(connection, project, info.name, gpu=gpu, commit=commit)
        commits = commits_that_measured(connection, project, info.name, find_gpu(connection, project, values.gpu))
        alerts = list_alerts(connection, project, AlertFilter(open=True, benchmark=info.name), Paging(_ALERTS))

    providers = {value_key(result.provider): result.provider for result in values.items if result.status == "ok"}
    usual = (key for key in (*info.comparison_providers, *_USUAL_BASELINES, *providers) if key in providers)
    baseline = over if over in providers else next(usual, "")
    quantities = offered_quantities(values.items, providers.get(baseline, ""))
    show = show if show in quantities else next(iter(quantities), "")
    quantity = quantities.get(show)
    results = [r for r in values.items if r.status != "ok" or (quantity and quantity.of(r) is not None)]

    cases = [result.params for result in results]
    axes = varying_axes(cases)
    x = x if x in axes else longest_axis(cases, axes) if axes else None
    query = view.request.query_params
    wanted = {key.removeprefix(_FIXED_AXIS): query[key] for key in query if key.startswith(_FIXED_AXIS)}
    selectors, kept = select_line(cases, x, wanted) if x else ([], range(len(results)))
    line = [results[index] for index in kept]
    steps = axis_values((result.params for result in line), x or "")
    curves = _curves(line, x, info.providers)
    return view.render(
        "benchmark.html",
        info=info,
        values=values,
        commits={c.sha: f"{short_sha(c.sha)} {shorten(c.subject, 50)}" for c in commits[:_COMMITS]},
        alerts=sorted(alerts.items, key=lambda alert: (alert.gpu != values.gpu, urgency(alert))),
        quantities={key: option.title for key, option in quantities.items()},
        show=show,
        quantity=quantity,
        providers=list(providers) if show == SPEED_UP else [],
        baseline=baseline,
        axes=axes,
        x=x,
        selectors=selectors,
        fixed_axis=_FIXED_AXIS,
        constants={axis: value for axis, value in (cases[0] if cases else {}).items() if axis not in axes},
        log=log,
        steps=steps,
        curves=curves,
        figure=quantity and providers_figure(curves, quantity, x, steps, log, view.links.series("")),
    )


def _curves(results: Iterable[CellResult], x: str | None, providers: Sequence[str]) -> list[Curve]:
    """One curve for each provider and timer. A cell with no value is on all of its provider's curves."""
    found: dict[str, dict[str | None, dict[str, CellResult]]] = defaultdict(lambda: defaultdict(dict))
    for result in results:
        found[result.provider][result.timer][value_key(result.params.get(x or ""))] = result
    several_timers = len({timer for timers in found.values() for timer in timers} - {None}) > 1
    curves = []
    for index, provider in enumerate(providers):
        timers = found.get(provider, {})
        not_ok = timers.pop(None, {})
        for nth, (timer, measured) in enumerate((timers or ({"": {}} if not_ok else {})).items()):
            name = " · ".join(filter(None, (provider, timer if several_timers else ""))) or "value"
            curves.append(Curve(name, index + nth * len(providers), not_ok | measured))
    return curves
