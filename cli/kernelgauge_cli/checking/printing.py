"""The gate's verdict in a terminal."""

from __future__ import annotations

from kernelgauge.compare import gate_text as wording
from kernelgauge.compare.gate import Gate
from kernelgauge.compare.gate_text import Pages
from kernelgauge.compare.text import item_rows
from kernelgauge.wording import counted
from kernelgauge_cli.answers import print_table
from kernelgauge_cli.terminal import printable

_MOST_ROWS = 10
_NUMBERS = ("base", "expected", "head", "change", "95% interval")


def print_gate(gate: Gate, pages: Pages | None, report_only: bool) -> None:
    print(f"Checked {wording.sides(gate, printable)}.")
    for title, findings in wording.sections(gate):
        print(f"\n{title}")
        for finding in findings:
            on = f" on {finding.gpu}" if len(gate.gpus) > 1 else ""
            print(printable(f"- {finding.benchmark}{on}: {finding.summary}"))
            for remark in wording.remarks(finding, printable):
                print(f"  {remark}")
            if finding.standing in ("blocks", "uncertain"):
                shown = finding.cells[:_MOST_ROWS]
                print_table(*item_rows(shown, str, wording.unsaid_columns(finding)), _NUMBERS)
                if (more := finding.cell_count - len({item.cell for item in shown})) > 0:
                    print(f"And {counted(more, 'more cell')}.")
    print()
    for line in (
        *map(printable, gate.notes),
        *(wording.gap_sentence(gap, printable) for gap in (*gate.gaps, *gate.waived)),
    ):
        print(line)
    for way in wording.ways_to_pass(gate, printable):
        print(way)
    if url := pages and pages.comparison(gate):
        print(f"Every series: {url}")
    print(f"{wording.headline(gate, report_only=report_only)}.")
