"""The gate's verdict in words, for a terminal, a commit status or Markdown.

Whatever a run or a server wrote goes through `quote`, which makes it safe for the medium.
"""

from __future__ import annotations

import math
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from urllib import parse

from kernelgauge.compare.gate import Acceptance, Finding, Gap, GapKind, Gate, GateVerdict, Standing
from kernelgauge.compare.report import REASON_NOTES, Item, Reason
from kernelgauge.compare.text import Quote, item_rows
from kernelgauge.redaction import redact
from kernelgauge.text import Markdown, code, counted, markdown_table, short_sha

_GAPS: dict[GapKind, str] = {
    "error": "the check could not be made",
    "no results": "nothing was measured",
    "missing shard": "a shard is missing",
    "not analysed": "the server has not analysed the runs yet",
    "interrupted": "the run was interrupted",
    "nothing measured": "nothing was measured that could be judged",
    "no baseline": "there is no baseline",
    "not judged": "a benchmark could not be judged",
}
_RUN_AGAIN = "Run the job again."
_MEASURE_THE_BASE = "Measure the merge base {}, rebase on a commit that is, or check with --remeasure."
_ADVICE: dict[Reason | None, str] = {
    "tainted": _RUN_AGAIN,
    "too noisy": _RUN_AGAIN,
    "unconfirmed": _RUN_AGAIN,
    "other environment": _MEASURE_THE_BASE.format("in this environment"),
    "distant baseline": _MEASURE_THE_BASE.format("with these cells"),
    "tainted baseline": _MEASURE_THE_BASE.format("again"),
}
_TITLES: dict[Standing, str] = {
    "blocks": "Fails the check",
    "disturbed": "In a disturbed run: measure again",
    "uncertain": "Slower, but this commit may not be to blame",
    "undecided": "Measured again, with no answer",
    "accepted": "Accepted",
    "checks revised": "Wrong by stricter checks, which the base may fail too",
    "stray": "Unconfirmed: it may be an outlier",
    "not reproduced": "Did not reproduce in a paired A/B",
    "inherited": "The base has it too",
    "muted": "Muted, or only for comparison",
    "improved": "Improved",
}
_IN_A_PASS: dict[Standing, str] = {
    "accepted": "accepted",
    "checks revised": "wrong by stricter checks",
    "stray": "unconfirmed",
    "improved": "improved",
}
_SIGNS: dict[GateVerdict, str] = {"pass": "✅", "fail": "❌", "no answer": "⚠️"}
_LONGEST_TEXT = 300
_MOST_LINES = 20  # of gaps, and of notes
_ROWS = (10, 3, 0)  # for each finding: the most with which all findings fit


def headline(gate: Gate, *, report_only: bool = False) -> str:
    """The verdict in one line. It holds no text from users, so it needs no escaping."""
    if gate.verdict == "fail":
        broken, slower = (_benchmarks(gate, "blocks", kind) for kind in ("failure", "regression"))
        parts = [f"{counted(n, 'benchmark')} {verb}" for n, verb in ((broken, "broke"), (slower, "regressed")) if n]
        return f"{'Would fail (report only)' if report_only else 'Failed'}: {' and '.join(parts)}"
    if gate.verdict == "no answer":
        if gate.gaps:
            return f"No answer: {_GAPS[gate.gaps[0].kind]}"
        if _benchmarks(gate, "uncertain"):
            return "No answer: slower, but this commit may not be to blame"
        return f"No answer: {'the run was disturbed' if _benchmarks(gate, 'disturbed') else 'the A/B did not decide'}"
    judged = gate.summary.same + gate.summary.regressed + gate.summary.improved
    besides = [f"{count:,} {word}" for standing, word in _IN_A_PASS.items() if (count := _benchmarks(gate, standing))]
    besides += [f"{len({gap.benchmark for gap in gate.waived}):,} waived"] if gate.waived else []
    passed = f"Passed: nothing blocks in {judged:,} series" if judged else "Passed: nothing blocks"
    passed += f" (benchmarks: {', '.join(besides)})" if besides else ""
    return passed + (f", but {gate.summary.unknown:,} could not be judged" if gate.summary.unknown > judged else "")


def sides(gate: Gate, quote: Quote) -> str:
    against = f" against {quote(short_sha(gate.base))}" if gate.base else ""
    on = f", on {', '.join(map(quote, gate.gpus))}" if gate.gpus else ""
    return f"{quote(short_sha(gate.commit))}{against}{on}"


def gap_sentence(gap: Gap, quote: Quote) -> str:
    if gap.benchmark is not None and gap.reason:
        cells = f"{counted(gap.cell_count or 0, 'cell')} of {quote(gap.benchmark)} on {quote(gap.gpu or '')}"
        ending = f"Waived {_by(gap.acceptance, quote)}" if gap.acceptance else _ADVICE.get(gap.reason, "")
        return f"Not judged: {cells} ({REASON_NOTES[gap.reason]}). {ending}".rstrip()
    words = "the results are incomplete" if gap.kind == "missing shard" else _GAPS[gap.kind]  # its detail names them
    sentence = words.capitalize() + (f" on {quote(gap.gpu)}" if gap.gpu else "")
    return f"{sentence}: {quote(gap.detail)}" if gap.detail else f"{sentence}."


def sections(gate: Gate) -> Iterator[tuple[str, list[Finding]]]:
    for standing, findings in groupby(sorted(gate.findings, key=lambda f: f.rank), lambda f: f.standing):
        yield _TITLES[standing], list(findings)


def finding_sentence(finding: Finding, quote: Quote) -> str:
    """As in "38% slower for hidden ≥ 8192. Registers went from 128 to 255, and …"."""
    summary = quote(redact(finding.summary))
    return f"{summary}. {quote(redact(finding.diagnosis.summary))}" if finding.diagnosis else summary


def remarks(finding: Finding, quote: Quote) -> Iterator[str]:
    if accepted := finding.acceptance:
        lead = "Accepted up to" if finding.standing == "accepted" else "More than the accepted"
        waived = "Waived" if finding.standing == "accepted" else "No slowdown is accepted, only a waiver"
        yield f"{f'{lead} {accepted.up_to * 100:g}%' if accepted.up_to else waived} {_by(accepted, quote)}"
    if finding.standing == "uncertain":
        yield from dict.fromkeys(_ADVICE[cell.reason] for cell in finding.cells)
    if finding.standing == "checks revised":
        yield "The runner's method has changed. To find out, measure the merge base again, or check with --remeasure."
    if finding.remeasured:
        yield f"Paired A/B: {quote(finding.remeasured)}"


def _by(acceptance: Acceptance, quote: Quote) -> str:
    reason = f": {quote(acceptance.reason)}" if acceptance.reason else "."
    return f"for pull request {acceptance.pull_request}, by {quote(acceptance.accepted_by)}{reason}"


def unsaid_columns(finding: Finding) -> list[str]:
    """The columns to leave out of a finding's table, because they would repeat its heading or say the obvious."""
    plain = finding.kind == "failure" or {cell.metric for cell in finding.cells} == {"latency"}
    one_timer = finding.kind == "failure" or len({cell.timer for cell in finding.cells}) == 1
    return ["GPU", "benchmark", *(["metric"] if plain and one_timer else [])]


def ways_to_pass(gate: Gate, quote: Quote) -> Iterator[str]:
    if command := accept_command(gate):
        yield f"If the slowdown is intended, a maintainer can accept it: {quote(command)}"
    open_ones = [
        *(gap.benchmark for gap in gate.gaps),
        *(f.benchmark for f in gate.findings if f.standing == "uncertain"),
    ]
    if (name := next(filter(None, open_ones), None)) and (command := _command(gate, name)):
        yield f"If a benchmark cannot be judged on purpose, a maintainer can waive it: {quote(command)}"


def _command(gate: Gate, benchmark: str, *flags: str) -> str | None:
    if gate.pull_request is None or not benchmark.isprintable():
        return None
    words = ["--pull-request", str(gate.pull_request), *flags, *(["--"] if benchmark[0] == "-" else []), benchmark]
    return f"kernelgauge accept {shlex.join(words)}"


def accept_command(gate: Gate) -> str | None:
    """The command that accepts the worst blocking slowdown, with room for the noise of further pushes."""
    finding = next((f for f in gate.findings if f.standing == "blocks" and f.slowdown is not None), None)
    if finding is None:
        return None
    same_benchmark = (f for f in gate.findings if f.benchmark == finding.benchmark and f.standing == "blocks")
    reach = max(cell.worsening + (cell.high or 0) - (cell.low or 0) for f in same_benchmark for cell in f.cells)
    return _command(gate, finding.benchmark, "--up-to", f"{math.ceil(100 * reach)}%") if math.isfinite(reach) else None


def _benchmarks(gate: Gate, standing: Standing, kind: str | None = None) -> int:
    return len({f.benchmark for f in gate.findings if f.standing == standing and kind in (None, f.kind)})


@dataclass(frozen=True)
class Pages:
    """The dashboard's pages for one check."""

    project: str
    stored: bool = True  # results from a file have no comparison there

    def comparison(self, gate: Gate, **query: str) -> str | None:
        if not (self.stored and gate.gpus):
            return None
        return self._url(f"/compare?{parse.urlencode({'head': gate.commit, **query}, quote_via=parse.quote)}")

    def series(self, item: Item) -> str | None:
        return None if item.series_id is None else self._url(f"/series/{item.series_id}")

    def _url(self, path: str) -> str:
        return parse.quote(self.project, safe=":/%[]") + path


def to_markdown(gate: Gate, pages: Pages | None, most_bytes: int, *, report_only: bool = False) -> str:
    """Worst first. What does not fit goes by whole rows, and then by whole findings."""
    opening, closing = _opening(gate, report_only), _closing(gate, pages)
    if _size(opening + closing) > most_bytes // 2:
        opening, closing = opening[:1], []
    room = most_bytes - _size([*opening, *closing, _left_out(len(gate.findings))])
    for rows in _ROWS:
        kept = _fitting(_findings(gate, pages, rows), room)
        if len(kept) == len(gate.findings):
            break
    else:
        kept.append(_left_out(len(gate.findings) - len(kept)))
    return "\n".join([*opening, *kept, *closing])


def _fitting(blocks: Iterator[str], room: int) -> list[str]:
    kept = []
    for block in blocks:
        if (room := room - _size([block])) < 0:
            break
        kept.append(block)
    return kept


def _opening(gate: Gate, report_only: bool) -> list[str]:
    title = f"## {_SIGNS[gate.verdict]} kernelgauge: {headline(gate, report_only=report_only)}\n"
    gaps = [gap_sentence(gap, _text) for gap in (*gate.gaps, *gate.waived)]
    return [title, f"{sides(gate, _text)}.\n", *_list(gaps)]


def _findings(gate: Gate, pages: Pages | None, rows: int) -> Iterator[str]:
    """A block for each finding."""
    for title, findings in sections(gate):
        for index, finding in enumerate(findings):
            url = pages.comparison(gate, gpu=finding.gpu, benchmark=finding.benchmark) if pages else None
            on = f" on {_text(finding.gpu)}" if len(gate.gpus) > 1 else ""
            line = f"{_link(_text(finding.benchmark), url)}{on}: {finding_sentence(finding, _text)}\n"
            parts = [line, *_list(list(remarks(finding, _text))), *_table(finding, pages, rows)]
            yield "\n".join(parts if index else [f"### {title}\n", *parts])


def _table(finding: Finding, pages: Pages | None, most_rows: int) -> list[str]:
    if not (cells := finding.cells[:most_rows]):
        return []
    header, rows = item_rows(cells, _text, unsaid_columns(finding))
    histories = [_link("history", url) if (url := pages and pages.series(cell)) else "" for cell in cells]
    if any(histories):
        header, rows = [*header, ""], [[*row, link] for row, link in zip(rows, histories, strict=True)]
    table = markdown_table(header, (map(Markdown, row) for row in rows))
    if (more := finding.cell_count - len({cell.cell for cell in cells})) > 0:
        table += f"\nAnd {counted(more, 'more cell')}.\n"
    return [table if finding.standing == "blocks" else f"<details><summary>Cells</summary>\n\n{table}\n</details>\n"]


def _closing(gate: Gate, pages: Pages | None) -> list[str]:
    blocks = ["### Notes\n", *_list([_text(note) for note in gate.notes])] if gate.notes else []
    blocks += [f"{way}\n" for way in ways_to_pass(gate, code)]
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
