"""Prints a comparison and the gate's verdict. Their sentences come from `kernelgauge.compare`."""

from __future__ import annotations

import sys

from kernelgauge.compare import gate_text, text
from kernelgauge.compare.gate import Gate
from kernelgauge.compare.report import Report
from kernelgauge.text import counted
from kernelgauge_cli.options import Format
from kernelgauge_cli.terminal import print_table, printable

_MOST_ROWS = 20  # of a comparison's section
_MOST_CELLS = 10  # of a gate's finding
_NUMBERS = ("base", "expected", "head", "change", "95% interval")


def print_comparison(report: Report, chosen: Format, all_rows: bool) -> None:
    if chosen is Format.json:
        print(report.model_dump_json())
    elif chosen is Format.csv:
        sys.stdout.write(text.to_csv(report))
    elif chosen is Format.markdown:
        sys.stdout.write(text.to_markdown(report, None) if all_rows else text.to_markdown(report))
    else:
        print(text.sides(report, printable))
        for section in text.sections(report, str, None if all_rows else _MOST_ROWS):
            print(f"\n{section.title}")
            print_table(section.header, section.rows, _NUMBERS)
            if section.left_out:
                print(f"And {section.left_out:,} more; --all-rows shows them.")
            if section.diagnoses:
                print("", *(printable(f"- {line}") for line in section.diagnoses), sep="\n")
        print("", *map(printable, text.notes(report)), text.headline(report), sep="\n")


def print_gate(gate: Gate, pages: gate_text.Pages | None, report_only: bool) -> None:
    print(f"Checked {gate_text.sides(gate, printable)}.")
    for title, findings in gate_text.sections(gate):
        print(f"\n{title}")
        for finding in findings:
            on = f" on {finding.gpu}" if len(gate.gpus) > 1 else ""
            print(printable(f"- {finding.benchmark}{on}: {gate_text.finding_sentence(finding, str)}"))
            for remark in gate_text.remarks(finding, printable):
                print(f"  {remark}")
            if finding.standing in ("blocks", "uncertain"):
                shown = finding.cells[:_MOST_CELLS]
                print_table(*text.item_rows(shown, str, gate_text.unsaid_columns(finding)), _NUMBERS)
                if (more := finding.cell_count - len({item.cell for item in shown})) > 0:
                    print(f"And {counted(more, 'more cell')}.")
    print()
    for line in (
        *map(printable, gate.notes),
        *(gate_text.gap_sentence(gap, printable) for gap in (*gate.gaps, *gate.waived)),
        *gate_text.ways_to_pass(gate, printable),
    ):
        print(line)
    if url := pages and pages.comparison(gate):
        print(f"Every series: {url}")
    print(f"{gate_text.headline(gate, report_only=report_only)}.")
