"""Reads one run's results, and derives bandwidth and FLOP rates from them."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import Field
from sqlalchemy import Connection, select

from kernelgauge.document.cells import Params
from kernelgauge.document.schema import Fingerprint, Result, Status
from kernelgauge.document.units import BYTE_RATE, TIME, Better
from kernelgauge_service.catalog.benchmarks import current_name, parse_params
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.paging import Page, Paging
from kernelgauge_service.runs.listing import find_run_id
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import cells, fingerprints, measurements, outcomes, runs, series
from kernelgauge_service.storage.vectors import unpack_fingerprint, unpack_samples, unpack_shares

_CELL = cells.c["benchmark", "params", "provider"]
_NO_SERIES = 0


@dataclass(slots=True)
class CellResult:
    """One series' value in its stored unit, or the reason why a cell has none."""

    benchmark: str
    params: Params
    provider: str
    status: Status
    message: str | None
    series_id: int | None = None
    metric: str | None = None
    timer: str | None = None
    unit: str | None = None
    better: Better | None = None
    value: float | None = None
    tainted: str | None = None
    bytes_moved: float | None = None
    flops: float | None = None
    bandwidth: Annotated[float | None, Field(description="GB/s.")] = None
    bandwidth_share: Annotated[float | None, Field(description="Of the card's copy bandwidth: 0.9 is 90%.")] = None
    flop_rate: Annotated[float | None, Field(description="TFLOP/s.")] = None
    sm_clock_mhz: Annotated[float | None, Field(description="The clock that the timed calls really had.")] = None


@dataclass(slots=True)
class RunResult(CellResult):
    samples: list[float] | None = None
    fingerprint: Fingerprint | None = None
    kernel_shares: Annotated[list[float] | None, Field(description="In steps of 0.004. Null for one kernel.")] = None


def run_results(
    connection: Connection,
    project: Project,
    document_id: str,
    paging: Paging,
    *,
    benchmark: str | None = None,
    series_id: int | None = None,
) -> Page[RunResult]:
    """One page of a run's results, in the order in which their cells first arrived."""
    run_id = find_run_id(connection, project, document_id)
    wanted = [cells.c.benchmark == current_name(connection, project, benchmark)] if benchmark else []
    measured = select(cells.c.id, series.c.id).join_from(measurements, series, series.c.id == measurements.c.series_id)
    measured = measured.join(cells).where(measurements.c.run_id == run_id, *wanted)
    not_ok = select(cells.c.id).join_from(outcomes, cells).where(outcomes.c.run_id == run_id, *wanted)
    if series_id is not None:
        measured, not_ok = (query.where(series.c.id == series_id) for query in (measured, not_ok.join(series)))
    keys = [(cell, of_cell) for cell, of_cell in connection.execute(measured).all()]
    keys += [(cell, _NO_SERIES) for cell in connection.scalars(not_ok)]
    keys, following = paging.cut(sorted(keys), tuple)
    found = dict(_measured(connection, run_id, [of_cell for _, of_cell in keys if of_cell]))
    found.update(_not_ok(connection, run_id, [cell for cell, of_cell in keys if not of_cell]))
    return Page(items=[found[key] for key in keys], next=following)


def load_fingerprinted(connection: Connection, run_id: int, series_ids: Collection[int]) -> dict[int, Result]:
    """By series, a run's results that have a fingerprint. They hold only what a diagnosis reads."""
    query = select(*measurements.c["series_id", "kernel_shares", "tainted"], fingerprints.c.packed)
    query = query.join_from(measurements, fingerprints, fingerprints.c.id == measurements.c.fingerprint_id)
    rows = rows_among(connection, query.where(measurements.c.run_id == run_id), measurements.c.series_id, series_ids)
    return {
        series_id: Result.model_construct(
            benchmark="", fingerprint=unpack_fingerprint(packed), kernel_shares=unpack_shares(shares), tainted=tainted
        )
        for series_id, shares, tainted, packed in rows
    }


def _measured(connection: Connection, run_id: int, ids: Sequence[int]) -> Iterator[tuple[tuple[int, int], RunResult]]:
    device = connection.execute(select(runs.c.details["device"]).where(runs.c.id == run_id)).scalar_one()
    query = (
        select(measurements, *series.c["cell_id", "metric", "timer", "unit", "better"], *_CELL, fingerprints.c.packed)
        .join_from(measurements, series, series.c.id == measurements.c.series_id)
        .join(cells)
        .outerjoin(fingerprints, fingerprints.c.id == measurements.c.fingerprint_id)
        .where(measurements.c.run_id == run_id)
    )
    for row in rows_among(connection, query, measurements.c.series_id, ids):
        work = (row.bytes_moved, row.flops)
        result = RunResult(
            *(row.benchmark, parse_params(row.params), row.provider, "ok", row.message),
            *(row.series_id, row.metric, row.timer, row.unit, row.better, row.value, row.tainted),
            *work,
            *derive_rates(row.metric, row.unit, row.value, *work, device.get("copy_bandwidth")),
            sm_clock_mhz=row.sm_clock_mhz,
            samples=unpack_samples(row.samples) or None,
            fingerprint=unpack_fingerprint(row.packed),
            kernel_shares=unpack_shares(row.kernel_shares),
        )
        yield (row.cell_id, row.series_id), result


def _not_ok(connection: Connection, run_id: int, ids: Sequence[int]) -> Iterator[tuple[tuple[int, int], RunResult]]:
    query = select(outcomes, *_CELL).join_from(outcomes, cells).where(outcomes.c.run_id == run_id)
    for row in rows_among(connection, query, outcomes.c.cell_id, ids):
        cell = row.benchmark, parse_params(row.params), row.provider
        yield (row.cell_id, _NO_SERIES), RunResult(*cell, row.status, row.message, tainted=row.tainted)


class Rates(NamedTuple):
    bandwidth: float | None  # GB/s
    bandwidth_share: float | None
    flop_rate: float | None  # TFLOP/s


def derive_rates(
    metric: str, unit: str, value: float, bytes_moved: float | None, flops: float | None, copy_bandwidth: float | None
) -> Rates:
    """Derive rates from a value in its stored unit. They are never stored, so that no regression counts twice.

    Only a latency gives rates from `bytes_moved` and `flops`, because only that is the time which the work took.
    """
    microseconds = value if (metric, unit) == (TIME.metric, TIME.unit) else 0.0
    bandwidth = value if unit == BYTE_RATE.unit else _ratio(bytes_moved, microseconds * 1e3)
    return Rates(bandwidth, _ratio(bandwidth, copy_bandwidth), _ratio(flops, microseconds * 1e6))


def _ratio(amount: float | None, per: float | None) -> float | None:
    if amount is None or not per:
        return None
    return amount / per if math.isfinite(amount / per) else None
