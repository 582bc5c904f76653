"""The gate's report, for a pull request's comment or a job's summary."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from kernelgauge.comparing.report import Item
from kernelgauge.comparing.wording import item_rows
from kernelgauge.exports import Markdown, code, markdown_table
from kernelgauge.gating import wording
from kernelgauge.gating.verdict import Finding, Gate, GateVerdict
from kernelgauge.redaction import redact
from kernelgauge.wording import counted

_SIGNS: dict[GateVerdict, str] = {"pass": "✅", "fail": "❌", "no answer": "⚠️"}
_LONGEST_TEXT = 300
_MOST_LINES = 20  # of gaps, and of notes
_ROWS = (10, 3, 0)  # for each finding: the most with which all findings fit


@dataclass(frozen=True)
class Pages:
    """The dashboard's pages for one check."""

    project: str
    stored: bool = True  # results from a file have no comparison there

    def comparison(self, gate: Gate, **query: str) -> str | None:
        if not (self.stored and gate.gpus):
            return None
        return self._url(f"/compare?{urlencode({'head': gate.commit, **query}, quote_via=quote)}")

    def series(self, item: Item) -> str | None:
        return None if item.series_id is None else self._url(f"/series/{item.series_id}")

    def _url(self, path: str) -> str:
        return quote(self.project, safe=":/%[]") + path


def to_markdown(gate: Gate, pages: Pages | None, most_bytes: int, *, report_only: bool = False) -> str:
    """Worst first. What does not fit goes by whole rows, and then by whole findings."""
    opening, closing = _opening(gate, report_only), _closing(gate, pages)
    if _size(opening + closing) > most_bytes // 2:
        opening, closing = opening[:1], []
    room = most_bytes - _size([*opening, *closing, _left_out(len(gate.findings))])
    for rows in _ROWS:
        if _size(blocks := list(_findings(gate, pages, rows))) <= room:
            break
    kept: list[str] = []
    for block in blocks:
        if (room := room - _size([block])) < 0:
            kept.append(_left_out(len(blocks) - len(kept)))
            break
        kept.append(block)
    return "\n".join([*opening, *kept, *closing])


def _opening(gate: Gate, report_only: bool) -> list[str]:
    title = f"## {_SIGNS[gate.verdict]} kernelgauge: {wording.headline(gate, report_only=report_only)}\n"
    gaps = [wording.gap_sentence(gap, _text) for gap in gate.gaps]
    return [title, f"{wording.sides(gate, _text)}.\n", *_list(gaps)]


def _findings(gate: Gate, pages: Pages | None, rows: int) -> Iterator[str]:
    """A block for each finding."""
    for title, findings in wording.sections(gate):
        for index, finding in enumerate(findings):
            url = pages.comparison(gate, gpu=finding.gpu, benchmark=finding.benchmark) if pages else None
            on = f" on {_text(finding.gpu)}" if len(gate.gpus) > 1 else ""
            line = f"{_link(_text(finding.benchmark), url)}{on}: {_text(redact(finding.summary))}\n"
            parts = [line, *_list(list(wording.remarks(finding, _text))), *_table(finding, pages, rows)]
            yield "\n".join(parts if index else [f"### {title}\n", *parts])


def _table(finding: Finding, pages: Pages | None, most_rows: int) -> list[str]:
    if not (cells := finding.cells[:most_rows]):
        return []
    header, rows = item_rows(cells, _text, wording.unsaid_columns(finding))
    histories = [_link("history", url) if (url := pages and pages.series(cell)) else "" for cell in cells]
    if any(histories):
        header, rows = [*header, ""], [[*row, link] for row, link in zip(rows, histories, strict=True)]
    table = markdown_table(header, (map(Markdown, row) for row in rows))
    if (more := finding.cell_count - len({cell.cell for cell in cells})) > 0:
        table += f"\nAnd {counted(more, 'more cell')}.\n"
    return [table if finding.standing == "blocks" else f"<details><summary>Cells</summary>\n\n{table}\n</details>\n"]


def _closing(gate: Gate, pages: Pages | None) -> list[str]:
    blocks = ["### Notes\n", *_list([_text(note) for note in gate.notes])] if gate.notes else []
    if command := wording.accept_command(gate):
        blocks.append(f"If the slowdown is intended, a maintainer can accept it: {code(command)}\n")
    if url := pages and pages.comparison(gate):
        blocks.append(f"{_link('Every series, in the dashboard', url)}\n")
    return blocks


def _list(lines: list[str]) -> list[str]:
    shown = lines if len(lines) <= _MOST_LINES else [*lines[:_MOST_LINES], f"And {len(lines) - _MOST_LINES:,} more."]
    return ["".join(f"- {line}\n" for line in shown)] if lines else []


def _left_out(count: int) -> str:
    return f"There is no room here for {counted(count, 'more finding')}.\n"


def _text(text: str) -> str:
    return code(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…")


def _link(label: str, url: str | None) -> str:
    return f"[{label}]({url})" if url else label


def _size(blocks: list[str]) -> int:
    return sum(len(block.encode()) + 1 for block in blocks)
