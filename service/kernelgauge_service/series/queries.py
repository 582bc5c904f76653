"""Finds and describes series."""

from __future__ import annotations

from collections.abc import Sequence

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, select

from kernelgauge.cells import Params, params_key
from kernelgauge.units import Better
from kernelgauge_service.benchmarks.names import current_name
from kernelgauge_service.catalog.gpus import chosen_gpus
from kernelgauge_service.errors import NotFoundError
from kernelgauge_service.history.windows import parse_params
from kernelgauge_service.paging import Page, Paging
from kernelgauge_service.parameters import LARGEST_ID
from kernelgauge_service.projects import Project
from kernelgauge_service.settings.model import Rules
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import cells, gpus, series


class SeriesInfo(BaseModel):
    id: int
    gpu: str
    benchmark: str
    params: Params
    provider: str
    metric: str
    timer: str
    unit: str = Field(description="Of its values and samples.")
    better: Better
    comparison_only: bool


def list_series(
    connection: Connection,
    project: Project,
    paging: Paging,
    *,
    gpu: str | None = None,
    benchmark: str | None = None,
    provider: str | None = None,
    metric: str | None = None,
    timer: str | None = None,
) -> Page[SeriesInfo]:
    """In the order in which the project first saw them."""
    conditions: list[ColumnElement[bool]] = [series.c.gpu_id.in_([g.id for g in chosen_gpus(connection, project, gpu)])]
    of_cell = [cells.c.benchmark == current_name(connection, project, benchmark)] if benchmark else []
    of_cell += [cells.c.provider == provider] if provider is not None else []
    if of_cell:
        conditions.append(series.c.cell_id.in_(select(cells.c.id).where(cells.c.project_id == project.id, *of_cell)))
    conditions += [series.c[name] == v for name, v in (("metric", metric), ("timer", timer)) if v is not None]
    ids, following = paging.cut(sorted(connection.scalars(select(series.c.id).where(*conditions)).all()), int)
    return Page(items=_describe(connection, project, ids), next=following)


def get_series(connection: Connection, project: Project, series_id: int) -> SeriesInfo:
    if 0 < series_id <= LARGEST_ID and (found := _describe(connection, project, [series_id])):
        return found[0]
    raise NotFoundError(f"There is no series {series_id} in {project.name}.")


def sibling_series(connection: Connection, project: Project, of: SeriesInfo) -> list[SeriesInfo]:
    """The same case, metric and timer with other providers and on other GPUs."""
    query = select(series.c.id, cells.c.params).join_from(cells, series)
    query = query.where(cells.c.project_id == project.id, cells.c.benchmark == of.benchmark, series.c.id != of.id)
    rows = connection.execute(query.where(series.c.metric == of.metric, series.c.timer == of.timer)).all()
    alike = (row for row in rows if parse_params(row[1]) == of.params)
    return _describe(connection, project, [i for i, p in alike if params_key(parse_params(p)) == params_key(of.params)])


def _describe(connection: Connection, project: Project, ids: Sequence[int]) -> list[SeriesInfo]:
    rules = Rules.of(project)
    query = (
        select(*series.c["id", "metric", "timer", "unit", "better"], *cells.c["benchmark", "params", "provider"])
        .add_columns(gpus.c.name.label("gpu"))
        .join_from(series, cells)
        .join(gpus, gpus.c.id == series.c.gpu_id)
        .where(gpus.c.project_id == project.id)
        .order_by(series.c.id)
    )
    return [
        SeriesInfo(
            **{**row._asdict(), "params": parse_params(row.params)},
            comparison_only=rules.is_comparison_only(row.benchmark, row.provider),
        )
        for row in rows_among(connection, query, series.c.id, sorted(ids))
    ]
