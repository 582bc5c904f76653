"""Turns a template into a page."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from kernelgauge.diagnosis.kernels import format_waves
from kernelgauge.document.cells import format_params, format_scalar
from kernelgauge.document.shards import describe_missing
from kernelgauge.document.units import format_change, format_value
from kernelgauge.terminal_text import as_displayed
from kernelgauge.text import counted
from kernelgauge_dashboard import wording
from kernelgauge_dashboard.example import EXAMPLE_HOST
from kernelgauge_dashboard.links import PROJECT_PAGES, Links, forge_link, forge_range_link, outside_link
from kernelgauge_service.app.auth import needs
from kernelgauge_service.app.dependencies import DatabaseDep, ProjectDep
from kernelgauge_service.catalog.access import Caller, Permission
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.runs.activity import host_of_first_run

_HEADERS = {
    # plotly.js adds style elements that differ between its versions. They can load nothing from elsewhere.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "private, no-cache",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

_templates = Environment(
    loader=PackageLoader("kernelgauge_dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False, "allow_nan": False}
_templates.filters.update(
    age=wording.age,
    as_displayed=as_displayed,
    change=format_change,
    clock=wording.clock,
    counted=counted,
    duration=wording.duration,
    exact_time=wording.exact_time,
    forge_link=forge_link,
    forge_range_link=forge_range_link,
    gpu_choices=wording.gpu_choices,
    item_look=wording.item_look,
    look=wording.alert_look,
    missing_shards=describe_missing,
    move_look=wording.move_look,
    outside_link=outside_link,
    params=format_params,
    scalar=format_scalar,
    shell=shlex.quote,
    short_card=wording.short_card,
    short_gpu=wording.short_gpu,
    short_sha=wording.short_sha,
    shorten=wording.shorten,
    subject=wording.subject,
    value=format_value,
    verdict_text=wording.verdict_text,
    waves=format_waves,
)
_templates.globals["EXAMPLE_HOST"] = EXAMPLE_HOST
_templates.tests["silent"] = wording.is_silent


@dataclass(frozen=True)
class View:
    """The context that every page is rendered in: the request, and the project if the page shows one."""

    request: Request
    project: Project | None = None
    recorded: bool = False

    @property
    def links(self) -> Links:
        return Links(self.request, self.project.name if self.project else "")

    def render(self, template: str, /, *, status_code: int = 200, **values: Any) -> HTMLResponse:
        caller: Caller = getattr(self.request.state, "caller", Caller())
        allowed = {what for what in Permission if self.project and caller.may(what, self.project.name)}
        page = _templates.get_template(template).render(
            visitor=caller,
            may_read_source=Permission.READ in allowed,  # which a public project does not allow everyone
            may_triage=Permission.TRIAGE in allowed,
            may_queue=Permission.QUEUE_JOBS in allowed,
            may_administer=Permission.ADMINISTER in allowed,
            project=self.project,
            recorded=self.recorded,
            links=self.links,
            query=self.request.query_params,
            **values,
        )
        return HTMLResponse(page, status_code, _HEADERS)


def _view(request: Request, project: ProjectDep, database: DatabaseDep) -> View:
    with database.read() as connection:
        recorded = host_of_first_run(connection, project) == EXAMPLE_HOST
    request.state.view = view = View(request, project, recorded)  # so that an error keeps the project's navigation
    return view


ViewDep = Annotated[View, Depends(_view)]


def project_router() -> APIRouter:
    return APIRouter(prefix=PROJECT_PAGES, dependencies=[needs(Permission.READ)])
