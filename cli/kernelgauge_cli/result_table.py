"""Prints a run's results: providers side by side, then the cells that have no number, and why."""

from __future__ import annotations

import io
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TextIO

from rich.text import Text

from kernelgauge.document.cells import format_params, format_scalar
from kernelgauge.document.schema import FAILED_STATUSES, Result
from kernelgauge.document.units import BYTE_RATE, FLOP_RATE, TIME, format_value, parse_unit
from kernelgauge.text import counted
from kernelgauge_cli.options import EXIT_FAILED
from kernelgauge_cli.terminal import print_rich, print_table, styled

MOST_ROWS = 30
MOST_REASONS = 20
MOST_EXAMPLES = 3

_REASON_LENGTH = 400

_Row = dict[str, Result]  # by provider


def print_results(results: Sequence[Result], file: TextIO, *, everything: bool = False) -> None:
    """Unless `everything` is asked for, a long table shows evenly spaced rows and a long list its first entries."""
    if isinstance(file, io.TextIOWrapper):
        file.reconfigure(errors="backslashreplace")  # not every locale has a µ
    by_benchmark: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        by_benchmark[result.benchmark].append(result)
    for of_benchmark in by_benchmark.values():
        # Peak memory comes with every timing, and would double the tables.
        series = [(r.metric, r.timer) for r in of_benchmark if r.status == "ok" and r.metric != "peak_memory"]
        for metric, timer in dict.fromkeys(series):
            shown = [r for r in of_benchmark if r.status != "ok" or (r.metric, r.timer) == (metric, timer)]
            _print_benchmark(file, shown, f"{metric}, {timer}" if timer else f"{metric}", everything)
    print(file=file)
    print_rich(Text("\n").join([*_problems(results, everything), styled(_summarise(results), "bold")]), file)


def exit_code(results: Sequence[Result]) -> int:
    return EXIT_FAILED if any(result.status in FAILED_STATUSES for result in results) else 0


def _summarise(results: Sequence[Result]) -> str:
    statuses = Counter({result.cell: result.status for result in results}.values())
    failed = sum(statuses[status] for status in FAILED_STATUSES)
    tainted = len({result.cell for result in results if result.tainted and result.status == "ok"})
    rest = [(tainted, "of them tainted"), (statuses["skipped"], "skipped"), (failed, "failed")]
    return ", ".join([f"{counted(statuses['ok'], 'cell')} measured", *(f"{n:,} {what}" for n, what in rest if n)]) + "."


def _print_benchmark(file: TextIO, results: list[Result], measure: str, everything: bool) -> None:
    by_case: dict[str, _Row] = defaultdict(dict)
    for result in results:
        by_case[result.cell.params_key][result.provider] = result
    rows = [row for row in by_case.values() if any(result.status != "skipped" for result in row.values())]
    ran = {result.provider for result in results if result.status != "skipped"}
    providers = [provider for provider in dict.fromkeys(result.provider for result in results) if provider in ran]
    points = [next(iter(row.values())).params for row in rows]
    names = list(dict.fromkeys(name for point in points for name in point))
    axes = [name for name in names if len({repr(point.get(name, ...)) for point in points}) > 1]
    fixed = format_params({name: points[0][name] for name in names if name not in axes})
    with_rate = {r.provider for row in rows for r in row.values() if _rate(r)}

    header = list(axes)
    for provider in providers:
        header += [provider or "value", ""] if provider in with_rate else [provider or "value"]
    picked = range(len(rows)) if everything else _spread(len(rows))
    lines = []
    for index in picked:
        line = [styled(format_scalar(points[index].get(name, ""))) for name in axes]
        for provider in providers:
            found = rows[index].get(provider)
            line.append(_value(found))
            if provider in with_rate:
                line.append(styled(_rate(found) if found else "", "dim"))
        lines.append(line)

    print(file=file)
    print_rich(styled(results[0].benchmark, "bold") + styled(f" ({measure}){f': {fixed}' if fixed else ''}"), file)
    print_table(header, lines, numbers=header, file=file)
    if len(picked) < len(rows):
        print_rich(styled(f"{len(picked)} of {len(rows):,} cases; --all-rows shows the rest.", "dim"), file)
    if comparison := _compare(rows, providers):
        print_rich(styled(comparison), file)


def _spread(count: int) -> Sequence[int]:
    if count <= MOST_ROWS:
        return range(count)
    return [round(step * (count - 1) / (MOST_ROWS - 1)) for step in range(MOST_ROWS)]


def _value(result: Result | None) -> Text:
    if result is None:
        return Text()
    if result.status != "ok" or result.value is None:
        return styled(result.status, "dim" if result.status == "skipped" else "red")
    shown = format_value(result.value, result.unit or "")
    return styled(f"*{shown}", "yellow") if result.tainted else styled(shown)


def _microseconds(result: Result | None) -> float | None:
    if result is None or result.status != "ok" or not result.value:
        return None
    unit = parse_unit(result.unit or "")
    return result.value * unit.scale if unit.dimension is TIME else None


def _rate(result: Result) -> str:
    microseconds = _microseconds(result)
    if not microseconds or result.metric != TIME.metric:
        return ""
    rates = [(result.bytes_moved, 1e3, BYTE_RATE.unit), (result.flops, 1e6, FLOP_RATE.unit)]
    return "  ".join(format_value(work / microseconds / scale, unit) for work, scale, unit in rates if work)


def _compare(rows: list[_Row], providers: list[str]) -> str | None:
    """Each provider's time against the first one's, over all the cases that both ran."""
    parts = []
    for provider in providers[1:]:
        pairs = [(_microseconds(row.get(provider)), _microseconds(row.get(providers[0]))) for row in rows]
        if ratios := [ours / first for ours, first in pairs if ours and first]:
            parts.append(f"{provider} {statistics.geometric_mean(ratios):.2f}×")
    return f"Time relative to {providers[0]} (geometric mean): {', '.join(parts)}" if parts else None


def _problems(results: Sequence[Result], everything: bool) -> Iterator[Text]:
    """Cells grouped by what happened to them. Failures come last, where a log's reader looks first."""
    skipped: dict[tuple[str, str], list[Result]] = defaultdict(list)
    noted: dict[tuple[str, str], list[Result]] = defaultdict(list)
    tainted: dict[tuple[str, str], list[Result]] = defaultdict(list)
    failed: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in results:
        if result.status == "skipped":
            skipped["skipped", _reason(result.message)].append(result)
        elif result.status != "ok":
            # Messages that differ only in their numbers, such as an error's size, have one cause.
            failed[result.status, re.sub(r"-?\d[\w.,+-]*", "0", _reason(result.message))].append(result)
        elif result.tainted:
            tainted["*tainted", result.tainted].append(result)
        elif result.message:
            noted["note", _reason(result.message)].append(result)
    for groups, style in ((skipped, "dim"), (noted, "yellow"), (tainted, "yellow"), (failed, "red")):
        listed = list(groups.items())[: None if everything else MOST_REASONS]
        for (label, reason), members in listed:
            cells = list(dict.fromkeys(member.cell for member in members))
            shown = _reason(members[0].message) if groups is failed else reason
            yield styled(f"{label}, {counted(len(cells), 'cell')}", style) + styled(f": {shown}")
            places = [_failed_cell(member) for member in members] if groups is failed else _providers_of(members)
            most = len(places) if everything else MOST_EXAMPLES
            yield from (styled(f"  - {place}") for place in places[:most])
            if places[most:]:
                yield styled(f"  - and {len(places) - most:,} more")
        if len(listed) < len(groups):
            yield styled(f"{counted(len(groups) - len(listed), 'more reason')}; --all-rows shows them.", style)


def _failed_cell(result: Result) -> str:
    return f"{result.cell} ({result.tainted})" if result.tainted else str(result.cell)


def _providers_of(results: list[Result]) -> list[str]:
    benchmarks: dict[str, dict[str, None]] = defaultdict(dict)
    for result in results:
        benchmarks[result.provider][result.benchmark] = None
    return [f"{', '.join(names)}{f' [{provider}]' if provider else ''}" for provider, names in benchmarks.items()]


def _reason(message: str | None) -> str:
    lines = [line for line in (message or "").splitlines() if line.strip()] or ["no reason given"]
    line = (lines[-1] if lines[0].startswith("Traceback") else lines[0]).strip()
    return line if len(line) <= _REASON_LENGTH else f"{line[:_REASON_LENGTH]}…"
