"""Measures suites, lists their cells, and checks that a host is fit to measure on."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelgauge.document.cells import Cell
from kernelgauge.document.schema import FAILED_STATUSES, Result, RunDocument, Shard
from kernelgauge.errors import DocumentError, UserError
from kernelgauge.text import counted
from kernelgauge_kernels import SUITES
from kernelgauge_runners.api import Note, PartialResultError, ignore
from kernelgauge_runners.context.changes import Candidate, find_unaffected
from kernelgauge_runners.context.run_context import Context, Overrides, detect_context
from kernelgauge_runners.context.settings import Settings, load_settings
from kernelgauge_runners.context.shards import parse_shard, take_shard
from kernelgauge_runners.delivery.destination import Access, find_destination
from kernelgauge_runners.delivery.results import Delivery, Output
from kernelgauge_runners.delivery.spool import Spool
from kernelgauge_runners.interruption import catching_signals
from kernelgauge_runners.measuring.doctor import Finding, examine
from kernelgauge_runners.measuring.options import DeviceKind, Measurement, MeasureOptions
from kernelgauge_runners.measuring.session import measure
from kernelgauge_runners.planning.filter_parser import parse_filter
from kernelgauge_runners.planning.plan import Unavailable, select_cells, split_available
from kernelgauge_runners.planning.suites import PlannedCell, load_suite
from kernelgauge_runners.timers import check_timer_names


@dataclass(frozen=True)
class Plan:
    """The cells that a run measures, and the providers that it leaves out because this host lacks their modules."""

    cells: list[PlannedCell]
    unavailable: list[Unavailable]
    shard: Shard | None
    sources: dict[str, str]  # each chosen benchmark's suite, even if none of its providers is available
    unaffected: list[str]  # the benchmarks that `changed` leaves out

    def describe_size(self) -> str:
        benchmarks = {planned.cell.benchmark for planned in self.cells}
        shard = f" (shard {self.shard.index + 1} of {self.shard.count})" if self.shard else ""
        return f"{counted(len(self.cells), 'cell')} of {counted(len(benchmarks), 'benchmark')}{shard}"

    def describe_unavailable(self) -> list[str]:
        groups: dict[tuple[str, str], list[Unavailable]] = defaultdict(list)
        for entry in self.unavailable:
            groups[entry.provider, entry.reason].append(entry)
        return [
            f"Provider {provider} is unavailable: {reason} "
            f"({counted(sum(entry.cell_count for entry in entries), 'cell')} of "
            f"{entries[0].benchmark if len(entries) == 1 else counted(len(entries), 'benchmark')})."
            for (provider, reason), entries in groups.items()
        ]


@dataclass(frozen=True)
class Progress:
    """How many of a run's cells are done, and the benchmark of the latest."""

    total: int
    done: int = 0
    failed: int = 0
    benchmark: str | None = None


def run_suites(
    suites: Sequence[str] = (),
    *,
    quick: bool = False,
    changed: bool = False,
    cell_filter: str | None = None,
    shard: str | None = None,
    device: DeviceKind | None = None,
    timers: Sequence[str] = (),
    cell_timeout: float | None = None,
    overrides: Overrides | None = None,
    output: Output | None = None,
    server: str | None = None,
    project: str | None = None,
    token: str | None = None,
    spool: str | Path | None = None,
    note: Note = ignore,
    on_progress: Callable[[Progress], None] = ignore,
    on_measured: Callable[[RunDocument], None] = ignore,
) -> RunDocument:
    """Measure suites, write the run document to `output`, and upload it if a server is named.

    `on_measured` gets the document before the upload, which can take a while. A failed cell is a result, and no error.
    If the run is interrupted or not delivered, PartialResultError has the document.
    """
    settings = load_settings()
    suites = _choose_suites(suites, settings)
    context = detect_context(overrides)
    destination = find_destination(Access.of(server, project, token), settings, context.repository_name)
    delivery = Delivery(destination, Spool.at(spool, settings.spool), output, note)
    options = measure_options(device, timers, cell_timeout, settings)

    plan = plan_run(
        suites, quick=quick, changed=changed, cell_filter=cell_filter, shard=shard, overrides=overrides, note=note
    )
    origin = {"command": "run", "sources": plan.sources, "quick": quick, "unaffected": plan.unaffected}
    _check_plan(plan, origin, context)
    for line in (*plan.describe_unavailable(), f"Measuring {plan.describe_size()} {context.describe()}."):
        note(line)

    with catching_signals():  # a second Ctrl-C must wait until the results are on disk
        measurement = _measure(plan, options, on_progress)
        note(f"Measured on {measurement.device.model}.")
        document = context.document(origin=origin, shard=plan.shard, **vars(measurement))
        delivery.save(document)
    report_and_send(document, delivery, on_measured)
    if measurement.interrupted:
        done, total = len({result.cell for result in document.results}), counted(len(plan.cells), "cell")
        raise PartialResultError(f"The run was interrupted after {done:,} of {total}.", document)
    return document


def plan_run(
    suites: Sequence[str] = (),
    *,
    quick: bool = False,
    changed: bool = False,
    cell_filter: str | None = None,
    shard: str | None = None,
    overrides: Overrides | None = None,
    note: Note = ignore,
) -> Plan:
    """What `run_suites` would measure. Without `suites`, those of the settings, else every built-in benchmark."""
    settings = load_settings()
    suites = _choose_suites(suites, settings)
    parsed = parse_filter(cell_filter) if cell_filter else None
    request = parse_shard(shard) if shard is not None else None
    load_suite.cache_clear()  # a notebook may have edited a suite's file, or changed its directory, since the last call
    cells = select_cells(suites, SUITES, quick=quick, cell_filter=parsed)
    candidates = dict.fromkeys(Candidate(planned.cell.benchmark, planned.source) for planned in cells if changed)
    unaffected = find_unaffected(candidates, detect_context(overrides), settings, note) if changed else []
    cells = [planned for planned in cells if planned.cell.benchmark not in unaffected]
    # Before providers are left out, so that hosts with different packages still agree on the shards.
    cells, share = take_shard(cells, request) if request else (cells, None)
    sources = {planned.cell.benchmark: _suite_argument(planned) for planned in cells}
    return Plan(*split_available(cells), share, sources, unaffected)


def examine_host(device: DeviceKind | None = None) -> list[Finding]:
    """Check the device, its software and its noise. A host is fit to measure on if no finding is a problem."""
    settings = load_settings().model_copy(update={"timers": []})
    return examine(measure_options(device, (), None, settings))


def measure_options(
    device: DeviceKind | None, timers: Sequence[str], cell_timeout: float | None, settings: Settings
) -> MeasureOptions:
    """The arguments, checked, with the settings for those that are not given."""
    timers = timers or settings.timers
    check_timer_names(timers)
    return MeasureOptions(
        device=device,
        timers=tuple(dict.fromkeys(timers)),
        cell_timeout=choose_cell_timeout(cell_timeout, settings),
        packages=tuple(settings.packages),
    )


def choose_cell_timeout(seconds: float | None, settings: Settings) -> float:
    if seconds is not None and not 0 < seconds < math.inf:
        raise UserError(f"--cell-timeout must be a number of seconds above zero, not {seconds:g}.")
    return seconds or settings.cell_timeout or MeasureOptions.cell_timeout


def report_and_send(document: RunDocument, delivery: Delivery, on_measured: Callable[[RunDocument], None]) -> None:
    try:
        on_measured(document)
    finally:  # a failure to show the results must not hold the run back
        try:
            delivery.send()
        except UserError as error:
            raise PartialResultError(str(error), document) from None


def _choose_suites(suites: Sequence[str], settings: Settings) -> Sequence[str]:
    if settings.scripts and not (suites or settings.suites):
        raise UserError("The settings have scripts and no suites; run `kernelgauge capture`, or name a suite.")
    return suites or settings.suites


def _suite_argument(planned: PlannedCell) -> str:
    """What to pass as SUITE to run this benchmark again."""
    name = planned.cell.benchmark
    return name if SUITES.get(name) == planned.source else planned.source


def _check_plan(plan: Plan, origin: dict[str, Any], context: Context) -> None:
    """Refuse, before any GPU time is spent, a run with no cells or with a name that a run document cannot hold."""
    if not (plan.cells or plan.shard or plan.unaffected):  # those still report, or the gate would wait for them
        reasons = dict.fromkeys(provider.reason for provider in plan.unavailable)
        raise UserError(f"No selected provider is available: {', '.join(reasons)}.")
    blanks = [
        {"benchmark": p.cell.benchmark, "params": p.cell.params, "provider": p.cell.provider, "status": "skipped"}
        for p in plan.cells
    ]
    try:
        context.document(device={"name": "any"}, shard=plan.shard, results=blanks, origin=origin)
    except DocumentError as error:
        raise UserError(f"This run could not be stored: {error}.") from None


def _measure(plan: Plan, options: MeasureOptions, on_progress: Callable[[Progress], None]) -> Measurement:
    passed: set[Cell] = set()
    failed: set[Cell] = set()

    def on_cell(cell: Cell, results: list[Result]) -> None:
        passed.discard(cell)  # a cell that is measured again counts once
        failed.discard(cell)
        (failed if any(result.status in FAILED_STATUSES for result in results) else passed).add(cell)
        on_progress(Progress(len(plan.cells), len(passed) + len(failed), len(failed), cell.benchmark))

    on_progress(Progress(len(plan.cells)))
    measurement = measure(plan.cells, options, on_cell)
    if measurement.interrupted and not measurement.results:
        raise UserError("The run was interrupted before any cell was measured.")
    return measurement
