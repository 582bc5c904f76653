"""The search page, for benchmarks, commits, branches and tags."""

from __future__ import annotations

from fastapi import Response
from fastapi.responses import RedirectResponse

from kernelgauge_dashboard.rendering import ViewDep, project_router
from kernelgauge_service.app.dependencies import DatabaseDep, ProjectDep
from kernelgauge_service.runs.search import search

router = project_router()


@router.get("/search")
def search_page(view: ViewDep, project: ProjectDep, database: DatabaseDep, q: str = "") -> Response:
    """List the matches, or open the only one at once."""
    with database.read() as connection:
        matches = search(connection, project, q)
    targets = [view.links.benchmark(name) for name in matches.benchmarks]
    targets += [
        view.links.commit(sha) for sha in (*(c.sha for c in matches.commits), *(r.commit for r in matches.refs))
    ]
    if len(targets) == 1:
        return RedirectResponse(targets[0], 302)
    return view.render("search.html", text=q, matches=matches, found=bool(targets))
