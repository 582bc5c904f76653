"""A release report in words and rows, for a terminal, a page, Markdown or CSV.

Functions that put a user's text into a sentence take `quote`, which makes it safe for the medium.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from kernelgauge.compare.text import Quote
from kernelgauge.document.units import format_change
from kernelgauge.reports.release import MEMORY, SPEED, Mean, ReleaseChange, ReleaseReport
from kernelgauge.text import Markdown, code, counted, csv_table, markdown_table, short_sha

NO_CHANGE = "No change was confirmed."

_TITLES = {
    "failure": "Failures",
    "regression": "Regressions",
    "improvement": "Improvements",
    "fixed": "Fixed",
    "only in base": "Only on the older release's branch",
    "undecided": "Perhaps only after this release",
    "cancelled": "Came and went between the releases",
}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]

    @classmethod
    def of(cls, title: str, rows: Sequence[Mapping[str, str]]) -> Table:
        """Columns that would be empty are left out."""
        header = [name for name in rows[0] if any(row[name] for row in rows)]
        return cls(title, header, [[row[name] for name in header] for row in rows])


def markdown_tables(tables: Iterable[Table]) -> Iterator[str]:
    """Each table under its title. Users' text in the rows must be quoted already."""
    for table in tables:
        yield f"### {table.title}\n\n{markdown_table(table.header, (map(Markdown, row) for row in table.rows))}"


def sections(report: ReleaseReport) -> Iterator[tuple[str, list[ReleaseChange]]]:
    """The changes under each heading."""
    for key, title in _TITLES.items():
        if own := [
            one for one in report.changes if key == (one.kind if one.standing == "introduced" else one.standing)
        ]:
            yield title, own


def describe_mean(mean: Mean) -> str:
    """As in "3.1% faster"."""
    worse, better = ("slower", "faster") if mean.quantity == SPEED else ("worse", "better")
    change = f"{format_change(mean.ratio - 1)[1:]} {worse if mean.ratio > 1 else better}"
    return "unchanged" if abs(mean.ratio - 1) < 0.0005 else change + ", within the noise" * mean.within_noise


def deciding_commit(change: ReleaseChange) -> tuple[str, str]:
    """The sha and the subject of the commit to name: of a fix, the one that fixed it."""
    if change.standing == "fixed" and change.recovered_commit:
        return change.recovered_commit, change.recovered_subject or ""
    return change.commit, change.subject


def remarks(change: ReleaseChange, quote: Quote) -> list[str]:
    """What qualifies a change, or the blame of its commit."""
    since = f"since {_sha(change.base_commit, quote)}"
    ended = change.recovered_commit and _sha(change.recovered_commit, quote)
    is_fix, is_back = change.standing == "fixed", change.cells_back == change.cell_count
    found = [
        is_fix and f"began at {_sha(change.commit, quote)}",
        not is_fix and change.drift and f"built up {since}",
        not (is_fix or change.drift)
        and change.candidate_count > 1
        and f"one of {change.candidate_count:,} commits {since}",
        change.may_predate_base and "may be in the older release too",
        change.cause == "environment" and "caused by the environment",
        0 < change.cells_back < change.cell_count and f"{change.cells_back:,} of {change.cell_count:,} cells came back",
        not is_fix and ended and (f"ended at {ended}" if is_back else f"ended later, at {ended}"),
        change.muted and "muted",
    ]
    return [remark for remark in found if isinstance(remark, str)]


def tables(report: ReleaseReport, quote: Quote) -> Iterator[Table]:
    """The means, and then each section."""
    means = [
        {
            "GPU": quote(mean.gpu),
            "lane": quote(mean.lane or ""),
            "of": mean.quantity if mean.quantity in (SPEED, MEMORY) else quote(mean.quantity),
            "change": describe_mean(mean),
            "series": f"{mean.series_count:,}",
        }
        for mean in report.means
    ]
    if means:
        yield Table.of("Geometric mean", means)
    for heading, own in sections(report):
        yield Table.of(f"{heading} ({len(own):,})", [_row(one, quote) for one in own])


def closing_lines(report: ReleaseReport, quote: Quote) -> Iterator[str]:
    if not report.changes:
        yield NO_CHANGE
    for words, names in (("New", report.added), ("No longer measured", report.removed)):
        if names:
            yield f"{words}: {counted(len(names), 'benchmark')}, {', '.join(map(quote, names))}."
    yield from map(quote, report.notes)


def title(report: ReleaseReport, quote: Quote) -> str:
    return f"Performance from {quote(short_sha(report.base.name))} to {quote(short_sha(report.head.name))}"


def to_markdown(report: ReleaseReport) -> str:
    closing = (f"{line}\n" for line in closing_lines(report, code))
    return "\n".join([f"## {title(report, code)}\n", *markdown_tables(tables(report, code)), *closing])


def to_csv(report: ReleaseReport) -> str:
    """Every change, with the fields that it has in JSON."""
    columns = list(ReleaseChange.model_fields)
    return csv_table(columns, map(attrgetter(*columns), report.changes))


def _row(change: ReleaseChange, quote: Quote) -> dict[str, str]:
    sha, subject = deciding_commit(change)
    triage = [change.triage or "", quote(change.note or ""), quote(change.link or "")]
    return {
        "benchmark": quote(change.benchmark),
        "GPU": quote(change.gpu),
        "was" if change.standing == "fixed" else "change": quote(change.summary),
        "commit": f"{_sha(sha, quote)} {quote(subject)}".strip(),
        "triage": " ".join(filter(None, triage)),
        "remarks": "; ".join(remarks(change, quote)),
    }


def _sha(sha: str, quote: Quote) -> str:
    """Git's own shas stay bare, so that a forge links them."""
    return short_sha(sha) if re.fullmatch("[0-9a-f]+", sha) else quote(sha)
