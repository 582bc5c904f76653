"""Compares two commits on a server, or two files of run documents."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from pydantic import ValidationError

from kernelgauge.client import Client, ServerError
from kernelgauge.compare.documents import Documents, compare_documents
from kernelgauge.compare.report import Report, build_report
from kernelgauge.errors import UserError
from kernelgauge_runners.context.git import resolve_relative
from kernelgauge_runners.delivery.destination import Access, connect
from kernelgauge_runners.delivery.files import read_documents, runs_on_gpus

_FILE_SUFFIXES = (".json", ".jsonl", ".gz")


def compare_runs(
    base: str | None,
    head: str,
    *,
    gpus: Sequence[str] = (),
    base_gpu: str | None = None,
    benchmarks: Sequence[str] = (),
    server: str | None = None,
    project: str | None = None,
    token: str | None = None,
) -> Report:
    """Compare two files, or two shas, branches or tags on a server. A `base` of None is the head's merge base."""
    if base_gpu and len(gpus) != 1:
        raise UserError("--base-gpu needs --gpu, once, as the other side.")
    files = [side for side in (base, head) if side is not None and _is_file(side)]
    if not files:
        with connect(Access.of(server, project, token)) as client:
            return _compare_on_server(client, base, head, gpus, base_gpu, benchmarks)
    if len(files) != 2:
        raise UserError(f"{files[0]} is a file, so it needs a second file to be compared with.")
    before, after = _read(files[0], [base_gpu] if base_gpu else gpus, benchmarks), _read(files[1], gpus, benchmarks)
    present = {result.benchmark for run in (*before.runs, *after.runs) for result in run.results}
    if absent := [name for name in benchmarks if name not in present]:
        raise UserError(f"Neither file has a benchmark {absent[0]!r}.")
    return compare_documents(before, after)


def _is_file(side: str) -> bool:
    # A folder is no file, because a branch may well share its name. A pipe, as from <(...), is one.
    return side == "-" or side.endswith(_FILE_SUFFIXES) or (os.access(side, os.F_OK) and not Path(side).is_dir())


def _read(name: str, gpus: Sequence[str], benchmarks: Sequence[str]) -> Documents:
    runs = runs_on_gpus([document for document, _ in read_documents(name)], gpus, name)
    for run in runs if benchmarks else ():
        run.results = [result for result in run.results if result.benchmark in benchmarks]
    return Documents(name, runs)


def _compare_on_server(
    client: Client, base: str | None, head: str, gpus: Sequence[str], base_gpu: str | None, benchmarks: Sequence[str]
) -> Report:
    if "" in (base, head):
        raise UserError("A side of the comparison is empty; name a sha, a branch, a tag or a file.")
    query = {"base": base and resolve_relative(base), "head": resolve_relative(head), "base_gpu": base_gpu}
    choices: list[Sequence[str | None]] = [gpus, benchmarks]  # the route takes one of each
    try:
        first, *_ = reports = [
            Report.model_validate(client.get("/compare", {**query, "gpu": gpu, "benchmark": name, "paged": False}))
            for gpu, name in product(*(dict.fromkeys(names or [None]) for names in choices))
        ]
    except ValidationError:
        raise ServerError(f"{client.server} answered, but not with a comparison that this version can read.") from None
    if len(reports) == 1:
        return first
    items = {(item.gpu, item.series_key, item.lane): item for report in reports for item in report.items}
    notes = (note for report in reports for note in report.notes)
    as_gate = any(report.verdict == "clean" for report in reports)
    return build_report(first.base, first.head, items.values(), notes, as_gate=as_gate)
