"""The pages that report on a release, and on the lead over rivals."""

from __future__ import annotations

from operator import attrgetter
from typing import Annotated, Any

from fastapi import Query, Response

from kernelgauge.document.schema import Label
from kernelgauge.document.units import TIME
from kernelgauge.reports import release_text
from kernelgauge.reports.lead_text import describe_lead
from kernelgauge_dashboard.axes import constant_params, value_key
from kernelgauge_dashboard.figures.lead import MOST_LINES, NAMES, lead_figure
from kernelgauge_dashboard.rendering import ViewDep, project_router
from kernelgauge_service.app.dependencies import DatabaseDep, ProjectDep
from kernelgauge_service.catalog.gpus import all_gpus
from kernelgauge_service.catalog.settings import ProjectSettings
from kernelgauge_service.errors import RefusalError
from kernelgauge_service.paging import Paging
from kernelgauge_service.runs.refs import list_refs
from kernelgauge_service.verdicts.reports.lead import MOST_ROUNDS, lead_over_rivals
from kernelgauge_service.verdicts.reports.release import ReleaseRef, previous_tag, report_release

router = project_router()

_ROWS = 100
_SUGGESTIONS = 100
_RANGES = (50, 200, MOST_ROUNDS)


@router.get("/report")
def report_page(
    view: ViewDep,
    project: ProjectDep,
    database: DatabaseDep,
    base: Label = "",
    head: Label = "",
    gpu: str | None = None,
) -> Response:
    with database.read() as connection:
        if not (gpus := [one.name for one in all_gpus(connection, project)]):
            return view.render("empty.html", section="Reports")
        refs = [ref for ref in list_refs(connection, project) if ref.kind == "tag" or ref.tracked]
        head = head.strip() or project.branch_name(None)
        base = base.strip()
        form: dict[str, Any] = {"gpus": gpus, "refs": refs[:_SUGGESTIONS], "base": base, "head": head, "report": None}
        try:
            form["base"] = base = base or previous_tag(connection, project, head) or ""
            if not base:
                return view.render("report.html", **form, problem=None)
            report = report_release(
                connection, project, ReleaseRef(name=base), ReleaseRef(name=head), [gpu] if gpu else []
            )
        except RefusalError as refusal:  # a mistyped tag must not cost the form
            return view.render("report.html", status_code=refusal.status, **form, problem=refusal)
    form["report"] = report
    return view.render("report.html", **form, text=release_text)


@router.get("/lead")
def lead_page(
    view: ViewDep,
    project: ProjectDep,
    database: DatabaseDep,
    gpu: str | None = None,
    benchmark: str | None = None,
    branch: str | None = None,
    metric: str | None = None,
    last: Annotated[int, Query(ge=1, le=MOST_ROUNDS)] = _RANGES[0],
    cursor: str | None = None,
) -> Response:
    with database.read() as connection:
        if not (gpus := [one.name for one in all_gpus(connection, project)]):
            return view.render("empty.html", section="Reports")
        form: dict[str, Any] = {
            "gpus": gpus,
            "branches": [ref.name for ref in list_refs(connection, project) if ref.tracked],
            "benchmarks": [],
            "ranges": {count: f"{count} commits" for count in _RANGES},
            "last": last,
        }
        try:
            everything = lead_over_rivals(connection, project, branch=branch, gpu=gpu, rounds=last)
            form["benchmarks"] = sorted({one.benchmark for one in everything.rivalries})
            report = lead_over_rivals(connection, project, branch=branch, gpu=gpu, benchmark=benchmark, rounds=last)
        except RefusalError as refusal:  # a link to what has been deleted must not cost the form
            return view.render(
                "lead.html", status_code=refusal.status, **form, metrics=[], figure=None, problem=refusal
            )
    metrics = sorted({one.metric for one in report.rivalries}, key=lambda name: (name != TIME.metric, name))
    metric = metric if metric in metrics else next(iter(metrics), None)
    rivalries = [one for one in report.rivalries if one.metric == metric]
    cells = [one for one in report.cells if one.metric == metric]
    paging = Paging(_ROWS, cursor)
    if benchmark:
        shown, following = paging.cut(cells, lambda one: (one.series_id, one.rival_series_id, one.lane))
        listed = rivalries
    else:
        listed, following = paging.cut(rivalries, attrgetter(*NAMES))
        shown = []
    return view.render(
        "lead.html",
        **form,
        problem=None,
        has_rivals=ProjectSettings.of(project).has_comparison_providers,
        metrics=metrics,
        metric=metric,
        report=report,
        rivalries=listed,
        totals={name: sum(one.standing == name for one in cells) for name in ("ahead", "level", "behind")},
        figure=lead_figure(view.links, listed[:MOST_LINES]),
        plotted=MOST_LINES,
        cells=shown,
        constants=constant_params([one.params for one in cells]) if len(shown) > 1 else {},
        next=following,
        describe_lead=describe_lead,
        value_key=value_key,
    )
