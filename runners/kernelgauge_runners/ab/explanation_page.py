"""Writes an explanation as one HTML page, which needs no other file and has no script."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from html import escape

from kernelgauge.diagnosis.kernels import Evidence, Kernel, format_waves, match_kernels
from kernelgauge.document.schema import Commit
from kernelgauge.document.units import BYTE_RATE, FLOP_RATE, TIME, format_change, format_value, parse_unit
from kernelgauge.jobs import PAGE_LENGTH, Explanation
from kernelgauge.redaction import redact
from kernelgauge.text import counted, short_sha
from kernelgauge_runners.ab.explain import PAGE_START, Explained

_DIFFS_LENGTH = PAGE_LENGTH * 3 // 8  # for the source, and again for the machine code
_DIFF_LENGTH = _DIFFS_LENGTH // 4
_MOST_KERNELS = 12
_MOST_OPCODES = 15
_MOST_FILES = 50
_OPEN_FILES = 3
_LONGEST_TEXT = 600
_LINE_TAGS = {"+": "ins", "-": "del", "@": "b"}
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.4rem } h2 { font-size: 1.15rem; margin-top: 2rem } h3 { font-size: 1rem; margin-bottom: .3rem }
.finding { font-size: 1.15rem; border-left: 4px solid #d33; padding: .5rem 1rem; background: #8881 }
table { border-collapse: collapse } th, td { padding: .15rem .8rem; text-align: right; border-top: 1px solid #8884 }
th:first-child, td:first-child { text-align: left; padding-left: 0 } tr.differs { font-weight: 600 }
pre { font-size: 12.5px; overflow: auto; max-height: 40rem; padding: .5rem; border: 1px solid #8884 }
ins, del { text-decoration: none } ins { background: #2a24 } del { background: #d334 } summary { cursor: pointer }
"""


def _ratio(actual: float | None, ideal: float | None) -> str | None:
    return f"{actual / ideal:.2f}×" if actual and ideal else None


def _shown(value: float | None, form: str) -> str | None:
    return None if value is None else form.format(value)


def _measured(value: float | None, unit: str) -> str | None:
    return None if value is None else format_value(value, unit)


_Rows = dict[str, Callable[[Kernel], object]]
_LAUNCH: _Rows = {
    "share of the time": lambda one: _shown(one.share, "{:.0%}"),
    "launches": lambda one: one.launch.launches,
    "autotuner's choice": lambda one: one.launch.config,
    "blocks": lambda one: _shown(one.blocks or None, "{:,}"),
    "threads a block": lambda one: one.threads or None,
    "registers": lambda one: one.launch.registers,
    "spilled bytes a thread": lambda one: one.launch.spills and 4 * one.launch.spills,
    "shared memory": lambda one: _measured(one.launch.shared_memory, "B"),
    "occupancy": lambda one: _shown(one.launch.occupancy, "{:.0%}"),
    "limited by": lambda one: one.launch.limited_by,
    "waves": lambda one: one.launch.waves and format_waves(one.launch.waves),
    "instructions in the code": lambda one: _shown(one.count("all") or None, "{:,}"),
    "code hash": lambda one: one.launch.code_hash,
}
_COUNTERS: _Rows = {
    "time": lambda one: _measured(one.counters.microseconds, "us"),
    "warp instructions executed": lambda one: _shown(one.counters.instructions, "{:,.0f}"),
    "global sectors, over the ideal": lambda one: _ratio(one.counters.sectors, one.counters.ideal_sectors),
    "global sectors loaded": lambda one: _shown(one.counters.load_sectors, "{:,.0f}"),
    "global sectors stored": lambda one: _shown(one.counters.store_sectors, "{:,.0f}"),
    "shared wavefronts, over the ideal": lambda one: _ratio(one.counters.wavefronts, one.counters.ideal_wavefronts),
    "local sectors loaded": lambda one: _shown(one.counters.local_sectors, "{:,.0f}"),
    "DRAM traffic": lambda one: _measured(one.counters.dram_bytes, "B"),
    "DRAM throughput, of the peak": lambda one: _shown(one.counters.dram_percent, "{:.0f}%"),
    "SM throughput, of the peak": lambda one: _shown(one.counters.sm_percent, "{:.0f}%"),
    "L2 hits": lambda one: _shown(one.counters.l2_hit_percent, "{:.0f}%"),
    "achieved occupancy": lambda one: _shown(one.counters.occupancy_percent, "{:.0f}%"),
}


def to_explanation(explained: Explained) -> Explanation:
    return Explanation(diagnosis=explained.diagnosis, page=to_page(explained))


def headline(explained: Explained) -> str:
    """The measured change, and the first finding."""
    item = explained.item
    values = " to ".join(format_value(value or 0, item.unit or "") for value in (item.base, item.head))
    if item.verdict == "regressed":
        finding = explained.diagnosis.summary if explained.diagnosis else ""
        word = "slower" if parse_unit(item.unit or "").dimension in (TIME, BYTE_RATE, FLOP_RATE) else "worse"
        return f"{item.worsening:,.0%} {word}, from {values}. {finding}".strip()
    verdict = {"same": "Not slower here", "improved": "Faster here"}.get(item.verdict, "Undecided")
    return f"{verdict}: it went from {values} ({format_change(item.change or 0)})."


def to_page(explained: Explained) -> str:
    item, (base, head) = explained.item, explained.commits
    title = _text(f"{item.cell} on {item.gpu}")
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    parts = [
        f'{PAGE_START}<meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}"><title>{title}</title><style>{_STYLE}</style>',
        f"<h1>{title}</h1><p>Base: {_commit(base)}<br>Head: {_commit(head)}</p>",
        f'<p class="finding">{_text(headline(explained))}</p>',
        *_causes(explained),
        *(f"<p>{_text(note)}</p>" for note in explained.notes),
        *(_kernels(explained.before, explained.after) if explained.before and explained.after else ()),
        *_source(explained),
        *_machine_code(explained),
    ]
    return "\n".join(parts)


def _causes(explained: Explained) -> Iterator[str]:
    if explained.diagnosis and explained.diagnosis.causes[1:]:
        yield "<h2>Causes</h2><p>Each with the part of the slowdown that it can explain, at most.</p><ol>"
        yield from (f"<li>{_text(one.text)} ({one.explains:.0%})</li>" for one in explained.diagnosis.causes)
        yield "</ol>"


def _kernels(before: Evidence, after: Evidence) -> Iterator[str]:
    pairs = match_kernels(before, after).longest_first()
    yield "<h2>Kernels</h2>"
    for pair in pairs[:_MOST_KERNELS]:
        name = " → ".join(dict.fromkeys(one.name for one in pair if one))
        yield f"<h3>{_text(name)}{'' if all(pair) else ' (gone)' if pair[0] else ' (new)'}</h3><table>"
        for title, rows in (("as it was timed", _LAUNCH), ("under Nsight Compute", _COUNTERS)):
            yield _rows(title, ((label, *(one and read(one) for one in pair)) for label, read in rows.items()))
        yield "</table>"
    if more := pairs[_MOST_KERNELS:]:
        yield f"<p>And {counted(len(more), 'smaller kernel')}.</p>"


def _source(explained: Explained) -> Iterator[str]:
    base, head = explained.commits
    if not explained.source:
        yield "<h2>Source</h2><p>No file differs.</p>" if base.sha == head.sha else ""
        return
    yield "<h2>Source</h2>"
    room, shown = _DIFFS_LENGTH, 0
    for name, diff in list(explained.source.items())[:_MOST_FILES]:
        part = _diff(name, redact(diff[:_DIFF_LENGTH]), is_open=shown < _OPEN_FILES)
        if (room := room - len(part)) < 0:
            break
        shown += 1
        yield part
    if more := len(explained.source) - shown:
        yield f"<p>And {counted(more, 'more file')}.</p>"


def _machine_code(explained: Explained) -> Iterator[str]:
    if not explained.machine_code:
        return
    yield "<h2>Machine code</h2><p>Without the registers' numbers and the branches' targets.</p>"
    for change in explained.machine_code:
        counts = [(opcode, *both) for opcode, both in change.opcodes.items()][:_MOST_OPCODES]
        yield f"<h3>{_text(change.name)}</h3><table>{_rows('opcode', counts)}</table>"
        length = min(_DIFFS_LENGTH // len(explained.machine_code), _DIFF_LENGTH)
        yield _diff("Diff", change.diff, length=length) if change.diff else "<p>Nothing else differs.</p>"


def _rows(title: str, rows: Iterable[Sequence[object]]) -> str:
    lines = []
    for label, *values in rows:
        if any(value is not None for value in values):
            cells = "".join(f"<td>{_text('–' if one is None else str(one))}</td>" for one in (label, *values))
            lines.append(f'<tr class="differs">{cells}</tr>' if values[0] != values[1] else f"<tr>{cells}</tr>")
    return f"<tr><th>{title}</th><th>base</th><th>head</th></tr>{''.join(lines)}" if lines else ""


def _diff(title: str, diff: str, *, is_open: bool = False, length: int = _DIFF_LENGTH) -> str:
    lines = []
    for line in diff.split("\n"):
        tag = _LINE_TAGS.get(line[:1])
        lines.append(f"<{tag}>{_text(line)}</{tag}>" if tag else _text(line))
        if (length := length - len(lines[-1]) - 1) < 0:
            lines[-1] = "<b>The rest is cut.</b>"
            break
    text = "\n".join(lines) or "No line of text differs."
    return f"<details{' open' * is_open}><summary>{_text(title)}</summary><pre>{text}</pre></details>"


def _commit(commit: Commit) -> str:
    subject = (commit.message or "").partition("\n")[0]
    return f"<code>{short_sha(commit.sha)}</code> {_text(subject)}"


def _text(text: str) -> str:
    return escape(text[:_LONGEST_TEXT].replace("\0", ""), quote=False) + "…" * (len(text) > _LONGEST_TEXT)
