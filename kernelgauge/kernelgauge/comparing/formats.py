"""A report as CSV and as Markdown."""

from __future__ import annotations

from dataclasses import fields
from operator import attrgetter

from kernelgauge.comparing import wording
from kernelgauge.comparing.report import Item, Report
from kernelgauge.exports import Markdown, code, csv_table, markdown_table

_MARKDOWN_ROWS = 25


def to_csv(report: Report) -> str:
    """Every item, with the fields that it has in JSON."""
    columns = [field.name for field in fields(Item)]
    return csv_table(columns, map(attrgetter(*columns), report.items))


def to_markdown(report: Report, most_rows: int | None = _MARKDOWN_ROWS) -> str:
    """For a pull request or a job summary: the verdict, and the first `most_rows` of each kind of news."""
    blocks = [f"**{wording.headline(report)}**\n", f"{wording.sides(report, code)}.\n"]
    if notes := wording.notes(report):
        blocks.append("".join(f"- {code(note)}\n" for note in notes))
    for section in wording.sections(report, code, most_rows):
        blocks += [f"### {section.title}\n", markdown_table(section.header, (map(Markdown, r) for r in section.rows))]
        if section.left_out:
            blocks.append(f"And {section.left_out:,} more.\n")
    return "\n".join(blocks)
