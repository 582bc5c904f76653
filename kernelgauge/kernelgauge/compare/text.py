"""A report in words and rows, for a terminal, Markdown or CSV.

Functions that put a user's text into a sentence take `quote`, which makes it safe for the medium.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import NamedTuple

from kernelgauge.compare.descriptions import describe_effect
from kernelgauge.compare.report import REASON_NOTES, Item, ItemVerdict, Report, Side, Verdict
from kernelgauge.document.cells import format_params
from kernelgauge.document.units import format_change, format_value
from kernelgauge.redaction import redact
from kernelgauge.text import Markdown, code, counted, csv_table, markdown_table, short_sha

Quote = Callable[[str], str]

_HEADLINES: dict[Verdict, str] = {
    "failed": "Cells failed",
    "regressed": "Regressed",
    "suspected": "A regression is suspected",
    "improved": "Improved",
    "clean": "No regression",
    "unknown": "No answer: not everything could be judged",
    "not measured": "No answer: nothing was measured",
}
_TITLES: dict[ItemVerdict, str] = {
    "failed": "Failed",
    "regressed": "Regressed",
    "slower": "Slower",
    "improved": "Improved",
    "faster": "Faster",
    "unknown": "Not judged",
    "missing": "Missing",
    "same": "Same",
}
_NOTABLE = ("failed", "regressed", "slower", "improved", "faster", "unknown")
_MANY_BENCHMARKS = 5
_USERS_COLUMNS = frozenset(
    {"GPU", "benchmark", "params", "provider", "metric", "lane", "base", "head", "expected", "note"}
)
_MARKDOWN_ROWS = 25


class Section(NamedTuple):
    """The items of one verdict. Columns that would be empty, or that say nothing, are left out."""

    verdict: ItemVerdict
    title: str
    header: list[str]
    rows: list[list[str]]
    left_out: int
    diagnoses: list[str]


def headline(report: Report) -> str:
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in report.summary if count)
    words = "Two GPU models" if report.head.gpu and report.verdict == "clean" else _HEADLINES[report.verdict]
    return f"{words} ({counts})." if counts else f"{words}."


def sides(report: Report, quote: Quote) -> str:
    head = _side(report.head, quote)
    return f"{head} against {_side(report.base, quote)}" if report.base else f"{head}, with no base"


def notes(report: Report) -> list[str]:
    """The report's notes, how far back the baselines lie, and whether the machine may be to blame."""
    return [*report.notes, *_reach(report), *_widespread(report)]


def _reach(report: Report) -> Iterator[str]:
    if backs := [item.commits_back for item in report.items if item.commits_back and item.head is not None]:
        reach = f"{'up to ' if min(backs) < max(backs) else ''}{counted(max(backs), 'commit')}"
        yield f"The baseline of {len(backs):,} series is an ancestor of the base, {reach} back."


def _widespread(report: Report) -> Iterator[str]:
    regressed = Counter(gpu for gpu, _ in {(i.gpu, i.benchmark) for i in report.items if i.verdict == "regressed"})
    for gpu, count in sorted(regressed.items()):
        if count < _MANY_BENCHMARKS:
            continue
        compared = {i.benchmark for i in report.items if i.gpu == gpu and i.base is not None and i.head is not None}
        if 2 * count > len(compared):
            yield (
                f"{gpu}: {count:,} of {len(compared):,} benchmarks regressed at once. "
                "A busy or slower machine does that too, so measure again."
            )


def sections(report: Report, quote: Quote, most_rows: int | None) -> Iterator[Section]:
    """A section for each verdict. With `most_rows`, only the notable verdicts get one."""
    without = _constant_columns(report.items)
    for verdict, title in _TITLES.items():
        items = [item for item in report.items if item.verdict == verdict]
        if most_rows is not None and verdict not in _NOTABLE:
            items = [item for item in items if item.unjudged]
        if not items:
            continue
        shown = (items[::-1] if verdict in ("improved", "faster") else items)[:most_rows]
        table, why = item_rows(shown, quote, without), diagnoses(items, quote, without)[:most_rows]
        yield Section(verdict, f"{title} ({len(items):,})", *table, len(items) - len(shown), why)


def diagnoses(items: Sequence[Item], quote: Quote, without: Collection[str]) -> list[str]:
    """A line for each item that has a diagnosis: its cell, how much slower it is, and why."""
    return [
        f"{quote(str(item.cell))}{'' if 'GPU' in without else f' on {quote(item.gpu)}'}: "
        f"{quote(effect_text(item))}. {quote(redact(item.diagnosis.summary))}"
        for item in items
        if item.diagnosis
    ]


def item_rows(items: Sequence[Item], quote: Quote, without: Collection[str]) -> tuple[list[str], list[list[str]]]:
    """A header and a row for each item, without the columns that would be empty."""
    rows = list(map(_row, items))
    header = [name for name in rows[0] if name not in without and any(row[name] for row in rows)]
    return header, [[quote(row[name]) if name in _USERS_COLUMNS else row[name] for name in header] for row in rows]


def _constant_columns(items: Sequence[Item]) -> list[str]:
    several_gpus = len({item.gpu for item in items}) > 1
    return [*([] if several_gpus else ["GPU"]), *([] if _has_several_metrics(items) else ["metric"])]


def _has_several_metrics(items: Sequence[Item]) -> bool:
    return len({(item.metric, item.timer) for item in items if item.metric}) > 1


def _side(side: Side, quote: Quote) -> str:
    commit = quote(short_sha(side.commit))
    named = commit if side.commit.startswith(side.name) else f"{quote(side.name)} ({commit})"
    return f"{named} on {quote(side.gpu)}" if side.gpu else named


def _row(item: Item) -> dict[str, str]:
    levels = (item.base, item.head, item.expected if item.rests_on_history else None)
    base, head, expected = ("" if value is None else format_value(value, item.unit or "") for value in levels)
    remarks = [
        "" if item.gates else "does not gate",
        "fails at the base too" if item.already_failed else "",
        REASON_NOTES["checks revised"] if item.reason == "checks revised" else "",
        f"baseline {counted(item.commits_back, 'commit')} back" if item.commits_back else "",
    ]
    has_interval = item.low is not None and item.high is not None and not expected
    return {
        "GPU": item.gpu,
        "benchmark": item.benchmark,
        "params": format_params(item.params),
        "provider": item.provider,
        "metric": " ".join(filter(None, (item.metric, item.timer))),
        "lane": item.lane or "",
        "base": base,
        "expected": expected,
        "head": head,
        "change": change_text(item),
        "95% interval": f"{format_change(item.low or 0)} to {format_change(item.high or 0)}" if has_interval else "",
        "note": _first_line(redact(item.note or "")),
        "remarks": "; ".join(filter(None, remarks)),
    }


def change_text(item: Item) -> str:
    if item.rests_on_history:
        return f"{format_change(item.expected_change or 0)} from expected"
    return "" if item.change is None else format_change(item.change)


def effect_text(item: Item) -> str:
    """The change on which the verdict rests, as in "12% slower"."""
    base, change = (item.expected, item.expected_change) if item.rests_on_history else (item.base, item.change)
    return describe_effect(base or 0, item.head or 0, change, item.metric or "", item.unit or "")


def _first_line(text: str) -> str:
    line = text.partition("\n")[0]
    return line if len(line) <= 120 else f"{line[:120]}…"


def to_csv(report: Report) -> str:
    """Every item, with the fields that it has in JSON. Of a diagnosis there is only the summary."""
    columns = [field.name for field in fields(Item)]
    values = attrgetter(*columns[: columns.index("diagnosis")])
    return csv_table(columns, ((*values(item), item.diagnosis and item.diagnosis.summary) for item in report.items))


def to_markdown(report: Report, most_rows: int | None = _MARKDOWN_ROWS) -> str:
    """For a pull request or a job summary: the verdict, and the first `most_rows` of each notable verdict."""
    blocks = _markdown_head(report)
    for section in sections(report, code, most_rows):
        blocks += [f"### {section.title}\n", markdown_table(section.header, (map(Markdown, r) for r in section.rows))]
        if section.left_out:
            blocks.append(f"And {section.left_out:,} more.\n")
        blocks += _bullets(section.diagnoses)
    return "\n".join(blocks)


def rows_to_markdown(report: Report, items: Sequence[Item]) -> str:
    """The report's verdict, and one table of some of its items, all in the order given."""
    blocks = [*_markdown_head(report), f"### {len(items):,} of {counted(len(report.items), 'value')}\n"]
    if items:
        without = _constant_columns(report.items)
        header, rows = item_rows(items, code, without)
        judged = (map(Markdown, (*row, item.verdict)) for row, item in zip(rows, items, strict=True))
        blocks += [markdown_table([*header, "verdict"], judged), *_bullets(diagnoses(items, code, without))]
    return "\n".join(blocks)


def _markdown_head(report: Report) -> list[str]:
    return [f"**{headline(report)}**\n", f"{sides(report, code)}.\n", *_bullets(list(map(code, notes(report))))]


def _bullets(lines: Sequence[str]) -> list[str]:
    return ["".join(f"- {line}\n" for line in lines)] if lines else []
