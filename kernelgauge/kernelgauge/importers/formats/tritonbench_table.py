"""tritonbench's CSV, and the table that it prints, also under Helion's `benchmarks/run.py`.

Neither names its operator, so the benchmark is named after what the log last ran, or else after the file.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from kernelgauge.errors import UserError
from kernelgauge.importers.formats.tritonbench import (
    KNOWN_METRICS,
    SUMMARIES,
    UNNAMED_INPUT,
    Case,
    read_cases,
    split_column,
)
from kernelgauge.importers.labels import is_quantity
from kernelgauge.importers.log_tables import Section, find_sections
from kernelgauge.importers.numbers import DecimalMark, is_number
from kernelgauge.importers.reading import Reading
from kernelgauge.importers.roles import names_spread
from kernelgauge.importers.table import Row, header_key, take_rows, without_summaries
from kernelgauge.importers.text import is_rule

NAME = "tritonbench's table"

_CLUE = re.compile(f"^ *x_val[; ]|-(?:{'|'.join(sorted(KNOWN_METRICS)).replace('_', '.?')})", re.IGNORECASE)
_OWN_LABEL = re.compile(r"x.?val|config.?name|\(.*\)(?: \| [\w ]+)?", re.IGNORECASE)
_OF_THE_INPUT = {"hwroofline", "inputshape", "flops"}
_INPUT = re.compile(r"(?:torch\.Size\()?[(\[]+\d+[,)\]]|[\w.-]*[\d_][\w.-]*$|average$")
_RULE = re.compile(r" *-+(?: +-+)+")
_PRINTED_FIGURE = re.compile(r"\S*[\dnf](?: \(±\S+%\))?")
_RUNNING = re.compile(r"Running (\S+) benchmark with .*Helion|\[tritonbench\] Running (\S+):")
_OPERATOR = re.compile(r"--op[ =]([\w.,]+)")
_MODE = re.compile(r"--(?:mode[ =])?(bwd|fwd[_-]bwd|fwd[_-]no[_-]grad)\b")
_WRITE_CSV = re.compile(r"op_(\w+)_[a-z0-9_]{8}")  # a temporary file's name

_Table = tuple[str, list[Case], DecimalMark]  # the header of the inputs, the rows, and their decimal mark


def read(lines: list[str], reading: Reading) -> bool:
    hints = reading.hints
    if hints.benchmark_column or hints.provider_column or any(map(_CLUE.search, hints.values)):
        return False
    tables = dict(_printed_tables(lines, reading))
    sections = find_sections(lines, _CLUE, lambda headers, separator: _is_header(headers, separator, lines))
    tables |= {section.start: _csv_table(section, lines, reading) for section in sections}
    for start, name in _names(lines, set(tables)) if tables else ():
        reading.run().entries += read_cases(name or _default_name(reading), *tables[start], reading)
    return bool(tables)


def _is_header(headers: list[str], separator: str, lines: list[str]) -> bool:
    """Columns such as `a-latency` may be anybody's, in any unit. So something else must be tritonbench's too."""
    columns = [split_column(header) for header in headers if "-" in header]
    plain = [header for header in headers if header and "-" not in header]
    if plain == [UNNAMED_INPUT] and columns and separator in "; ":  # with only an operator's own metrics
        return True
    providers = {provider for provider, metric in columns if metric in KNOWN_METRICS}
    if (
        not plain
        or not providers
        or all(is_quantity(name) or names_spread(name) or name == "max" for name in providers)
    ):
        return False
    if any(map(_OWN_LABEL.fullmatch, plain)):
        return True
    ends_in_average = any(line.casefold().startswith(f"average{separator}") for line in lines[-3:])
    return sum(header_key(h) not in _OF_THE_INPUT for h in plain) == 1 and (separator in "; " or ends_in_average)


def _label(headers: list[str]) -> int:
    plain = [index for index, header in enumerate(headers) if header and "-" not in header]
    return next((index for index in plain if _OWN_LABEL.fullmatch(headers[index])), plain[0])


def _case(line: int, headers: list[str], cells: list[str], label: int) -> Case:
    figures = {name: cell for at, (name, cell) in enumerate(zip(headers, cells, strict=True)) if name and at != label}
    return Case(f"line {line}", cells[label], figures)


def _csv_table(section: Section, lines: list[str], reading: Reading) -> _Table:
    headers, label = section.headers, _label(section.headers)
    if len(named := [header for header in headers if header]) > len(set(named)):
        raise UserError(f"line {section.start + 1} has two columns of one name; rename one.")
    known = [index for index, header in enumerate(headers) if split_column(header)[1] in KNOWN_METRICS]
    known = known or [index for index, header in enumerate(headers) if "-" in header]

    def is_row(cells: list[str]) -> bool:
        figures = (cells[index] for index in known)
        has_figure = any(is_number(text) or text in ("CUDA OOM", "not supported") for text in figures)
        return bool(cells[label]) and (has_figure or _INPUT.match(cells[label]) is not None)

    rows = take_rows(section.rows(lines, reading, is_row), len(headers))
    rows = without_summaries([row for row in rows if row.cells[label].casefold() not in SUMMARIES], reading)
    mark = section.decimal((row.cells[index] for row in rows for index in known), reading)
    return headers[label], [_case(row.line, headers, row.cells, label) for row in rows], mark


def _printed_tables(lines: list[str], reading: Reading) -> Iterator[tuple[int, _Table]]:
    """tabulate's layout: the headers, and under each a rule as wide as its column."""
    for start in (number for number in range(len(lines) - 1) if _RULE.fullmatch(lines[number + 1])):
        if not _CLUE.search(lines[start]):
            continue
        headers = re.split(r" {2,}", lines[start].strip())
        spans = [rule.span() for rule in re.finditer("-+", lines[start + 1])]
        if len(headers) != len(spans):
            raise UserError(f"the header in line {start + 1} does not line up with the rule below it.")
        if _is_header(headers, " ", []):
            lines[start] = lines[start + 1] = ""
            rows = take_rows(_printed_rows(lines, start + 2, spans, reading), len(spans))
            cases = [_case(row.line, headers, row.cells, 0) for row in rows]
            yield start, (headers[0], cases, "point")


def _printed_rows(lines: list[str], first: int, spans: list[tuple[int, int]], reading: Reading) -> Iterator[Row]:
    for number in range(first, len(lines)):
        line = lines[number]
        if number + 1 < len(lines) and _RULE.fullmatch(lines[number + 1]):
            return
        start, end = spans[0]
        if not line[start:end].strip() or line[:start].strip() or line[end : spans[1][0]].strip():
            continue  # other output, or a further line of an error
        cells = [line[start:end].strip() for start, end in spans]
        # Text is aligned to the right, and numbers at their point.
        fits = len(line) <= spans[-1][1] and all(
            not line[end : end + 1].strip() and (not cell or line[end - 1 : end].strip() or _is_figure(cell))
            for cell, (_, end) in zip(cells, spans, strict=True)
        )
        is_cut_off = number == len(lines) - 1 and all(len(line) != end for _, end in spans)
        if fits and not is_cut_off and (any(cells[1:]) or (len(line) == end and line[start] == " ")):
            lines[number] = ""
            if cells[0] == "average":
                return
            yield Row(number + 1, cells)
        elif len(line) > end and line[end - 1] != " " and any(map(is_number, line[end:].split()[:1])):
            reading.count("Skipped {} that is cut off, or mixed with other output", "row", f"line {number + 1}")


def _is_figure(cell: str) -> bool:
    return _PRINTED_FIGURE.fullmatch(cell) is not None and is_number(cell.partition(" ")[0])


def _names(lines: list[str], starts: set[int]) -> Iterator[tuple[int, str | None]]:
    """Each table's first line, and the operator that was last announced above it."""
    name, unused, is_taken, is_helions = None, 0, False, False
    for number, line in enumerate(lines):
        if number in starts:
            if is_taken and unused:
                raise UserError(
                    f"the table in line {number + 1} does not follow its operator's name, as the output was buffered; "
                    "run the benchmarks with `python -u`."
                )
            yield number, name
            is_taken, is_helions = True, False
        elif announced := _announced(line, lines[number - 1]):
            # Helion's own name comes first, and tells `rms_norm-bwd` from the operator that runs it.
            if not (is_helions and "Helion" in line):
                unused += bool(name and not is_taken and announced != name and not name.startswith(announced))
                name, is_taken = announced.strip(",") and announced, False
            is_helions = line.lstrip().startswith("Kernel: ")


def _announced(line: str, above: str) -> str | None:
    """A comma stands for several operators at once, whose tables nothing tells apart."""
    if line.lstrip().startswith("Kernel: ") and is_rule(above, "="):
        return line.split()[1]
    if match := _RUNNING.search(line[:500]) if "Running " in line else None:
        return (match[1] or match[2]).removesuffix("_fwd")
    if match := _OPERATOR.search(line):
        mode = _MODE.search(line)
        return "," if "," in match[1] else match[1] + (f"_{mode[1].replace('-', '_')}" if mode else "")
    return None


def _default_name(reading: Reading) -> str:
    match = None if reading.hints.benchmark else _WRITE_CSV.fullmatch(reading.name or "")
    return match[1] if match else reading.default_benchmark()
