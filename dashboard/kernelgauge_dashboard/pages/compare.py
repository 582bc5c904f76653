"""Two commits, branches or GPUs, cell by cell."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from fastapi import Response

from kernelgauge.cells import format_params
from kernelgauge.comparing.report import Item, ItemVerdict, Report
from kernelgauge.comparing.wording import notes
from kernelgauge_dashboard.axes import is_number
from kernelgauge_dashboard.figures.histogram import histogram_figure
from kernelgauge_dashboard.rendering import ViewDep, project_router
from kernelgauge_service.catalog.gpus import all_gpus
from kernelgauge_service.catalog.refs import list_refs
from kernelgauge_service.compare.queries import compare_commits, compare_gpus
from kernelgauge_service.dependencies import DatabaseDep, ProjectDep
from kernelgauge_service.errors import RefusalError
from kernelgauge_service.paging import Paging

router = project_router()

_ROWS = 100
_SUGGESTIONS = 100

Column = Literal["cell", "gpu", "base", "head", "change"]

_SORT_KEYS: dict[Column, Callable[[Item], Any]] = {
    "cell": lambda i: (i.benchmark, [(0, v) if is_number(v) else (1, str(v)) for v in i.params.values()], i.provider),
    "gpu": lambda item: item.gpu,
    "base": lambda item: None if item.base is None else (item.unit, item.base),
    "head": lambda item: None if item.head is None else (item.unit, item.head),
    "change": lambda item: item.change,
}


@router.get("/compare")
def compare_page(
    view: ViewDep,
    project: ProjectDep,
    database: DatabaseDep,
    base: str | None = None,
    head: str | None = None,
    gpu: str | None = None,
    base_gpu: str | None = None,
    benchmark: str | None = None,
    verdict: ItemVerdict | None = None,
    match: str = "",
    sort: Column | None = None,
    order: Literal["ascending", "descending"] = "ascending",
    cursor: str | None = None,
) -> Response:
    base, head = (base or "").strip() or None, (head or "").strip() or project.branch_name(None)
    with database.read() as connection:
        gpus = [one.name for one in all_gpus(connection, project)]
        form: dict[str, Any] = {"gpus": gpus, "refs": list_refs(connection, project)[:_SUGGESTIONS]}
        if not gpus:
            return view.render("empty.html")
        try:
            if base_gpu:
                gpu = gpu or next((name for name in gpus if name != base_gpu), base_gpu)
                report = compare_gpus(connection, project, base_gpu, gpu, base=base, head=head, benchmark=benchmark)
            else:
                report = compare_commits(connection, project, base, head, gpu=gpu, benchmark=benchmark)
        except RefusalError as refusal:  # a mistyped sha must not cost the form
            return view.render(
                "compare.html", status_code=refusal.status, report=None, problem=refusal, gpu=gpu, **form
            )

    matching = _matching(report, match)
    items = _sorted([item for item in matching if verdict in (None, item.verdict)], sort, order == "descending")
    rows, following = Paging(_ROWS, cursor).cut(items, lambda item: item.series_id or (item.gpu, item.cell))
    return view.render(
        "compare.html",
        **form,
        gpu=gpu,
        report=report,
        notes=notes(report),
        benchmarks=sorted({item.benchmark for item in report.items}),
        histogram=histogram_figure(matching),
        count=len(items),
        rows=rows,
        next=following,
        sort=sort,
        order=order,
        export={"base": base, "head": head, "gpu": gpu, "base_gpu": base_gpu, "benchmark": benchmark},
    )


def _matching(report: Report, text: str) -> list[Item]:
    """Every word must be found. One with `=` must be a whole parameter, so that `dim=64` does not find `dim=640`."""
    words = [f" {word}," if "=" in word else word for word in text.casefold().replace(",", " ").split()]
    if not words:
        return report.items

    def matches(item: Item) -> bool:
        names = f"{item.benchmark} {item.metric} {item.timer} {item.gpu} provider={item.provider}"
        line = f"{names}, {format_params(item.params)},".casefold()
        return all(word in line for word in words)

    return list(filter(matches, report.items))


def _sorted(items: list[Item], column: Column | None, descending: bool) -> list[Item]:
    """Rows with nothing in the column come last, in either direction."""
    if column is None:
        return items
    keyed = [(_SORT_KEYS[column](item), item) for item in items]
    filled = sorted((pair for pair in keyed if pair[0] is not None), key=lambda pair: pair[0], reverse=descending)
    return [item for _, item in filled] + [item for key, item in keyed if key is None]
