"""The steps of `kernelgauge run`, kept apart so that the other commands start without importing them."""

from __future__ import annotations

import io
import json
import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TextIO

from kernelgauge.document import FAILED_STATUSES, RunDocument, Shard
from kernelgauge.errors import DocumentError, UserError
from kernelgauge.wording import counted
from kernelgauge_cli.delivery import Delivery
from kernelgauge_cli.progress import show_progress
from kernelgauge_cli.result_table import print_results
from kernelgauge_cli.terminal import note, output_to_stderr, printable
from kernelgauge_kernels import SUITES
from kernelgauge_runners.context.run_context import Context
from kernelgauge_runners.context.settings import Settings
from kernelgauge_runners.interruption import catching_signals
from kernelgauge_runners.measuring.options import Measurement, MeasureOptions
from kernelgauge_runners.measuring.session import measure
from kernelgauge_runners.planning.cell_filter import parse_filter
from kernelgauge_runners.planning.plan import Unavailable, select_cells, split_available
from kernelgauge_runners.planning.shards import parse_shard, take_shard
from kernelgauge_runners.planning.suites import PlannedCell
from kernelgauge_runners.timers import check_timer_names

EXIT_FAILED_CELL = 1


@dataclass(frozen=True)
class Plan:
    cells: list[PlannedCell]
    unavailable: list[Unavailable]
    quick: bool
    shard: Shard | None


class _ForgivingFile(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def forgiving(stream: TextIO) -> TextIO:
    """The same stream, but a closed pipe or terminal costs only the text, and neither the run nor its exit code."""
    with suppress(OSError):
        stream.flush()
    file = io.BufferedWriter(_ForgivingFile(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(file, stream.encoding, "backslashreplace", line_buffering=True)


def make_plan(suites: Sequence[str], quick: bool, expression: str | None, shard_text: str | None) -> Plan:
    cell_filter = parse_filter(expression) if expression else None
    request = parse_shard(shard_text) if shard_text is not None else None
    cells = select_cells(suites, SUITES, quick=quick, cell_filter=cell_filter)
    # Before anything is left out, so that hosts with different packages still agree on the shards.
    cells, shard = take_shard(cells, request) if request else (cells, None)
    return Plan(*split_available(cells), quick, shard)


def print_plan(plan: Plan, as_json: bool) -> None:
    cells = [planned.cell for planned in plan.cells]
    if as_json:
        entries = (json.dumps({"benchmark": c.benchmark, "params": c.params, "provider": c.provider}) for c in cells)
        print("[" + ",\n ".join(entries) + "]")
        for line in _describe_unavailable(plan):
            note(line)
    else:
        lines = [*map(str, cells), *_describe_unavailable(plan), f"{_describe_size(plan)}."]
        print("\n".join(map(printable, lines)))


def measure_options(
    device: str | None, timers: list[str] | None, cell_timeout: float | None, settings: Settings
) -> MeasureOptions:
    check_timer_names(timers or settings.timers)
    chosen: dict[str, Any] = {
        "device": device,
        "timers": tuple(dict.fromkeys(timers or settings.timers)),
        "cell_timeout": choose_cell_timeout(cell_timeout, settings),
        "packages": tuple(settings.packages),
    }
    return MeasureOptions(**{name: value for name, value in chosen.items() if value})


def choose_cell_timeout(seconds: float | None, settings: Settings) -> float:
    if seconds is not None and not 0 < seconds < math.inf:
        raise UserError(f"--cell-timeout must be a number of seconds above zero, not {seconds:g}.")
    return seconds or settings.cell_timeout or MeasureOptions.cell_timeout


def measure_and_keep(plan: Plan, options: MeasureOptions, context: Context, delivery: Delivery) -> RunDocument:
    if not plan.cells and plan.shard is None:  # an empty shard still reports, or the server would miss it
        reasons = dict.fromkeys(provider.reason for provider in plan.unavailable)
        raise UserError(f"No selected provider is available: {', '.join(reasons)}.")
    sources = {planned.cell.benchmark: _source_to_repeat(planned) for planned in plan.cells}
    origin = {"command": "run", "sources": sources, "quick": plan.quick}
    _check_storable(plan, origin, context)
    for line in (*_describe_unavailable(plan), f"Measuring {_describe_size(plan)} {context.describe()}."):
        note(line)
    with catching_signals():  # a second Ctrl-C must wait until the results are on disk
        with output_to_stderr(), show_progress(len(plan.cells)) as on_cell:
            measurement = measure(plan.cells, options, on_cell)
        if measurement.interrupted and not measurement.results:
            raise UserError("The run was interrupted before any cell was measured.")
        document = document_of(measurement, context, origin, plan.shard)
        delivery.keep(document)
    return document


def document_of(
    measurement: Measurement, context: Context, origin: dict[str, Any], shard: Shard | None = None
) -> RunDocument:
    note(f"Measured on {measurement.device.model}.")
    return context.document(
        device=measurement.device,
        environment=measurement.environment,
        local_builds=measurement.local_builds,
        conditions=measurement.conditions,
        shard=shard,
        results=measurement.results,
        origin={**origin, "interrupted": measurement.interrupted},
    )


def show_and_send(document: RunDocument, delivery: Delivery, all_rows: bool) -> None:
    stream = sys.stderr if delivery.uses_standard_output else sys.stdout
    try:
        print_results(document.results, forgiving(stream), everything=all_rows)
    finally:  # nothing about the table may hold the run back
        delivery.send()


def exit_code(document: RunDocument, plan: Plan) -> int:
    if document.origin and document.origin.interrupted:
        done = len({result.cell for result in document.results})
        raise UserError(f"The run was interrupted after {done:,} of {counted(len(plan.cells), 'cell')}.")
    return EXIT_FAILED_CELL if any(result.status in FAILED_STATUSES for result in document.results) else 0


def _check_storable(plan: Plan, origin: dict[str, Any], context: Context) -> None:
    """A name that a run document cannot hold must stop the run before it is measured, and not lose it after."""
    blanks = [
        {"benchmark": p.cell.benchmark, "params": p.cell.params, "provider": p.cell.provider, "status": "skipped"}
        for p in plan.cells
    ]
    try:
        context.document(device={"name": "any"}, shard=plan.shard, results=blanks, origin=origin)
    except DocumentError as error:
        raise UserError(f"This run could not be stored: {error}.") from None


def _source_to_repeat(planned: PlannedCell) -> str:
    """What to pass as SUITE to run this benchmark again."""
    name = planned.cell.benchmark
    return name if SUITES.get(name) == planned.source else planned.source


def _describe_size(plan: Plan) -> str:
    benchmarks = {planned.cell.benchmark for planned in plan.cells}
    shard = f" (shard {plan.shard.index + 1} of {plan.shard.count})" if plan.shard else ""
    return f"{counted(len(plan.cells), 'cell')} of {counted(len(benchmarks), 'benchmark')}{shard}"


def _describe_unavailable(plan: Plan) -> list[str]:
    groups: dict[tuple[str, str], list[Unavailable]] = defaultdict(list)
    for entry in plan.unavailable:
        groups[entry.provider, entry.reason].append(entry)
    return [
        f"Provider {provider} is unavailable: {reason} "
        f"({counted(sum(entry.cell_count for entry in entries), 'cell')} of "
        f"{entries[0].benchmark if len(entries) == 1 else counted(len(entries), 'benchmark')})."
        for (provider, reason), entries in groups.items()
    ]
