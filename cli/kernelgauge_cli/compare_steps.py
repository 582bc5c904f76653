"""The steps of `kernelgauge compare`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from kernelgauge.client import Client, ServerError
from kernelgauge.compare import text as wording
from kernelgauge.compare.documents import Documents, compare_documents
from kernelgauge.compare.report import Report, build_report
from kernelgauge.compare.text import to_csv, to_markdown
from kernelgauge.errors import UserError
from kernelgauge.gpu_names import matching_names
from kernelgauge_cli.answers import Format, connect, each_combination, from_git, print_table
from kernelgauge_cli.terminal import printable
from kernelgauge_runners.delivery.files import read_documents

_MOST_ROWS = 20
_NUMBERS = ("base", "expected", "head", "change", "95% interval")
_FILE_SUFFIXES = (".json", ".jsonl", ".gz")


class Wanted(NamedTuple):
    gpus: Sequence[str]
    base_gpu: str | None
    benchmarks: Sequence[str]


def report_on(
    sides: Sequence[str], wanted: Wanted, server: str | None, project: str | None, token: str | None
) -> Report:
    if len(sides) > 2:
        raise UserError(f"A comparison has two sides, not {len(sides)}.")
    if wanted.base_gpu and len(wanted.gpus) != 1:
        raise UserError("--base-gpu needs --gpu, once, as the other side.")
    files = [side for side in sides if _is_file(side)]
    if not files:
        with connect(server, project, token) as client:
            return _ask(client, [from_git(side) for side in sides], wanted)
    if len(files) != 2:
        raise UserError(f"{files[0]} is a file, so it needs a second file to be compared with.")
    base = _read(files[0], [wanted.base_gpu] if wanted.base_gpu else wanted.gpus, wanted.benchmarks)
    head = _read(files[1], wanted.gpus, wanted.benchmarks)
    present = {result.benchmark for run in (*base.runs, *head.runs) for result in run.results}
    if absent := [name for name in wanted.benchmarks if name not in present]:
        raise UserError(f"Neither file has a benchmark {absent[0]!r}.")
    return compare_documents(base, head)


def print_report(report: Report, chosen: Format, all_rows: bool) -> None:
    if chosen is Format.json:
        print(report.model_dump_json())
    elif chosen is Format.csv:
        sys.stdout.write(to_csv(report))
    elif chosen is Format.markdown:
        sys.stdout.write(to_markdown(report, None) if all_rows else to_markdown(report))
    else:
        print(wording.sides(report, printable))
        for section in wording.sections(report, str, None if all_rows else _MOST_ROWS):
            print(f"\n{section.title}")
            print_table(section.header, section.rows, _NUMBERS)
            if section.left_out:
                print(f"And {section.left_out:,} more; --all-rows shows them.")
        print("", *map(printable, wording.notes(report)), wording.headline(report), sep="\n")


def exit_code(report: Report) -> int:
    if any(item.gates and item.verdict in ("regressed", "failed") for item in report.items):
        return 1
    return 2 if report.verdict in ("unknown", "not measured") else 0


def _is_file(side: str) -> bool:
    # A folder is no file, because a branch may well share its name. A pipe, as from <(...), is one.
    return side == "-" or side.endswith(_FILE_SUFFIXES) or (os.access(side, os.F_OK) and not Path(side).is_dir())


def _ask(client: Client, refs: Sequence[str], wanted: Wanted) -> Report:
    if not all(refs):
        raise UserError("A side of the comparison is empty; name a sha, a branch, a tag or a file.")
    base = refs[0] if len(refs) == 2 else None
    sides = {"base": base, "head": refs[-1], "base_gpu": wanted.base_gpu, "paged": False}
    narrowed = each_combination(gpu=wanted.gpus, benchmark=wanted.benchmarks)
    try:
        first, *_ = reports = [Report.model_validate(client.get("/compare", sides | names)) for names in narrowed]
    except ValidationError:
        raise ServerError(f"{client.server} answered, but not with a comparison that this version can read.") from None
    if len(reports) == 1:
        return first
    items = {(item.gpu, item.series_key, item.lane): item for report in reports for item in report.items}
    notes = (note for report in reports for note in report.notes)
    as_gate = any(report.verdict == "clean" for report in reports)
    return build_report(first.base, first.head, items.values(), notes, as_gate=as_gate)


def _read(name: str, gpus: Sequence[str], benchmarks: Sequence[str]) -> Documents:
    try:
        runs = [document for document, _ in read_documents(name)]
    except OSError as error:
        raise UserError(f"Cannot read {name}: {error.strerror}.") from error
    models, chosen = sorted({run.device.model for run in runs}), set()
    for gpu in gpus:
        if len(matching := matching_names(gpu, models)) != 1:
            raise UserError(
                f"{gpu!r} does not name exactly one GPU of {name}, which has {', '.join(map(repr, models))}."
            )
        chosen.update(matching)
    runs = [run for run in runs if not gpus or run.device.model in chosen]
    for run in runs if benchmarks else ():
        run.results = [result for result in run.results if result.benchmark in benchmarks]
    return Documents(name, runs)
