"""The CSV of CUTLASS's profiler, from `--output` or from the end of what it prints. It times in ms.

The kernel's name is the benchmark, and the problem's arguments and the `--tags` are its params.
"""

from __future__ import annotations

import re

from kernelgauge.document.schema import Status
from kernelgauge.importers.columns import measured_entry, note_time, params_reader
from kernelgauge.importers.labels import words
from kernelgauge.importers.layout import RUN_ROLES
from kernelgauge.importers.log_tables import Section, read_sections
from kernelgauge.importers.numbers import parse_number
from kernelgauge.importers.reading import Entry, Reading
from kernelgauge.importers.roles import is_aside, looks_generated, may_change
from kernelgauge.importers.table import Table, header_key, take_rows

NAME = "the CUTLASS profiler's CSV"

_NEEDED = ("provider", "operation", "runtime", "disposition")
_FIGURES = re.compile(r"runtime\d*|bytes|flops(?:byte)?|gbs|gflops")
# The kernel's name settles these, but for a count of stages that a commit may change.
_OF_THE_KERNEL = re.compile(r"operationkind|opclass|accum|(?:cta|warps|inst)[mnk]|stages|m(?:in|ax)cc")
_TENSOR = re.compile(r"\w+:\w+")  # f16:column
_DISPOSITIONS: dict[str, Status] = {
    **dict.fromkeys(("passed", "notverified"), "ok"),
    **dict.fromkeys(("notrun", "notsupported"), "skipped"),
    **dict.fromkeys(("failed", "invalidproblem", "invalid"), "error"),
    "incorrect": "incorrect",
}
_CANNOT_RUN = ("notsupported", "invalidproblem", "misalignedoperand")  # statuses of a kernel that declines a problem


def read(lines: list[str], reading: Reading) -> bool:
    return read_sections(lines, reading, _NEEDED, _read_section)


def _read_section(section: Section, lines: list[str], reading: Reading) -> None:
    keys = [header_key(header) for header in section.headers]
    provider, operation, runtime, disposition = map(keys.index, _NEEDED)
    rows = take_rows(
        section.rows(lines, reading, lambda cells: header_key(cells[disposition]) in _DISPOSITIONS), len(keys)
    )
    figures = [index for index, key in enumerate(keys) if _FIGURES.fullmatch(key)]
    table = Table(section.headers, rows, section.decimal((r.cells[at] for r in rows for at in figures), reading))
    named = [*RUN_ROLES.items(), *((name, (name,)) for name in ("status", "bytes", "flops"))]
    facts = {fact: index for fact, names in named if (index := table.find(*names)) is not None}
    params_of = params_reader(table, _axes(table, {*facts.values(), *figures}, reading), reading)
    for row in rows:
        said = {name: row.cells[index] for name, index in facts.items()}
        run = reading.run(said.get("gpu"), said.get("commit"))
        run.host = run.host or said.get("host")
        note_time(run, said.get("date"), reading)
        entry = Entry(f"line {row.line}", row.cells[operation], params_of(row), row.cells[provider])
        time = parse_number(row.cells[runtime], table.decimal)
        entry.status = _status(header_key(row.cells[disposition]), header_key(said.get("status", "")), bool(time))
        if entry.status != "ok":
            entry.message = ", ".join(filter(None, [row.cells[disposition], said.get("status")]))
        elif time != 0:  # which it is with --profiling-enabled=false
            entry.unit = "ms"
            entry.bytes_moved, entry.flops = (parse_number(said.get(n, ""), table.decimal) for n in ("bytes", "flops"))
            measured_entry(entry, row.cells[runtime], table.decimal, reading)
        run.entries.append(entry)


def _axes(table: Table, others: set[int], reading: Reading) -> dict[str, int]:
    reading.used_hints.add("axes")
    if reading.hints.axes is not None:
        return {name: table.require(name, "--axes names") for name in reading.hints.axes}
    axes = {}
    for index, header in enumerate(table.headers):
        key = header_key(header)
        if not header or index in others or key in (*_NEEDED, "problem") or _OF_THE_KERNEL.fullmatch(key):
            continue
        cells = table.column(index)
        if is_aside(header) or may_change(header, cells) or all(map(looks_generated, cells)):
            reading.count("Left out {}, which --axes or --values would bring in", "column", header)
        else:
            # Its own are in snake case, whatever a spreadsheet made of them, and a tensor's begins with a capital.
            name = "_".join(words(header)) or header
            name = name.capitalize() if any(map(_TENSOR.fullmatch, cells)) else name
            axes[header if index < table.require("provider", "it needs") else name] = index
    return axes


def _status(disposition: str, status: str, has_time: bool) -> Status:
    found = _DISPOSITIONS[disposition]
    if found != "incorrect" and status not in ("", "success"):
        return "skipped" if status.removeprefix("error") in _CANNOT_RUN else "error"
    return "ok" if found == "skipped" and has_time else found  # then only its verification did not run
