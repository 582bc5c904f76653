"""Joins the cells of all scripts into results that one run can hold: each series once."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kernelgauge.cells import Cell
from kernelgauge.document import FAILED_STATUSES, Result
from kernelgauge_runners.capture.inside.params import as_name


class Author(NamedTuple):
    """The report that measured a cell."""

    file: str
    function: str = ""
    ordinal: int = 1


@dataclass(frozen=True)
class Entry:
    """`metric` is what the report measures, even if this cell has failed."""

    result: Result
    author: Author
    metric: str | None
    source: str | None


def merge(entries: Sequence[Entry], note: Callable[[str], None]) -> tuple[list[Result], dict[str, str]]:
    """The results, and the script that repeats each benchmark, if one does. Entries are in the order of measuring."""
    names = _names_apart(entries)
    for old in dict.fromkeys(benchmark for benchmark, _ in names):
        new = ", ".join(name for (benchmark, _), name in names.items() if benchmark == old)
        note(f"Several reports called {old} have the same cells, so they are kept as {new}.")
    cells: dict[Cell, dict[tuple[str | None, str], Result]] = defaultdict(dict)
    repeats: Counter[str] = Counter()
    sources: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        name = names.get((entry.result.benchmark, entry.author), entry.result.benchmark)
        result = entry.result.model_copy(update={"benchmark": name})
        series = cells[result.cell]
        for key, earlier in list(series.items()):
            both_ok = earlier.status == result.status == "ok"
            if key[0] == entry.metric and (key[1] == result.timer or not both_ok):
                repeats[name] += both_ok
                del series[key]
        series[entry.metric, result.timer] = result
        if entry.source:
            sources[name].add(entry.source)
    for name, count in (+repeats).items():
        note(f"{name} measured {count:,} of its cells again; the last result of each is kept.")
    results = [result for series in cells.values() for result in _storable(list(series.values()))]
    return results, {name: found.pop() for name, found in sources.items() if len(found) == 1}


def _storable(results: list[Result]) -> list[Result]:
    """A status other than ok covers the whole cell. A failure must show, and a skip must hide no number."""
    failed = [result for result in results if result.status in FAILED_STATUSES]
    return failed[:1] or [result for result in results if result.status == "ok"] or results[:1]


def _names_apart(entries: Sequence[Entry]) -> dict[tuple[str, Author], str]:
    """Rivals in different files all get new names. If one kept the name, another would take over its series whenever
    it was captured alone."""
    authors: dict[tuple[Cell, str | None], dict[Author, None]] = defaultdict(dict)
    for entry in entries:
        authors[entry.result.cell, entry.metric][entry.author] = None
    rivals: dict[str, dict[Author, None]] = defaultdict(dict)
    for (cell, _), found in authors.items():
        if len(found) > 1:
            rivals[cell.benchmark] |= found
    return {(name, one): _qualify(name, one, list(group)) for name, group in rivals.items() for one in group}


def _qualify(name: str, author: Author, rivals: list[Author]) -> str:
    files = {Path(rival.file).absolute() for rival in rivals}
    if len(files) > 1:
        file = Path(author.file).absolute()
        same_stems = len({one.stem for one in files}) < len(files)
        name = f"{file.relative_to(os.path.commonpath(files)).with_suffix('') if same_stems else file.stem}.{name}"
    if any(rival.file == author.file and rival.function != author.function for rival in rivals):
        name = f"{name}.{author.function or 'record'}"
    if any(rival[:2] == author[:2] and rival.ordinal < author.ordinal for rival in rivals):
        name = f"{name}#{author.ordinal}"
    return as_name(name)
