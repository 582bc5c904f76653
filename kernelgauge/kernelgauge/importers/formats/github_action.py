"""github-action-benchmark: the history in `data.js`, and the JSON that its two custom tools take.

Each entry of a history is a run with its commit, and a benchmark is named `suite / name`. The unit gives the direction,
or else the tool does.
"""

from __future__ import annotations

import re
from datetime import datetime, timezone
from typing import Annotated, Any

from pydantic import BaseModel, Field

from kernelgauge.document import limits
from kernelgauge.document.schema import Commit, Label, Name
from kernelgauge.document.units import BYTES, Better, parse_unit, size_direction
from kernelgauge.importers.labels import is_rate, tidy_unit
from kernelgauge.importers.reading import Entry, Figure, FoundRun, Reading, validate
from kernelgauge.importers.results import missing_direction
from kernelgauge.importers.text import storable
from kernelgauge.text import short_sha

HISTORY_NAME = "github-action-benchmark's data.js"
CUSTOM_NAME = "github-action-benchmark's custom JSON"

ASSIGNMENT = re.compile(r"\s*(?://.*\n\s*)*window\.BENCHMARK_DATA\s*=")

_TOOLS: dict[str, Better] = {
    **dict.fromkeys(("customBiggerIsBetter", "benchmarkjs", "pytest"), "higher"),
    **dict.fromkeys(("customSmallerIsBetter", "cargo", "go", "googlecpp", "catch2", "julia", "jmh"), "lower"),
    **dict.fromkeys(("benchmarkdotnet", "benchmarkluau"), "lower"),
}
_PULL_REQUEST = re.compile(r"/pull/(\d{1,9})/commits/")
_FIRST_MILLISECOND = 1e11  # 1973; a smaller date counts seconds


class _Bench(BaseModel):
    name: str
    value: Figure = None
    unit: str | None = None


class _Person(BaseModel):
    name: str | None = None


class _Commit(BaseModel):
    id: Name
    message: str | None = None
    timestamp: str | None = None
    url: str | None = None
    author: _Person | None = None


class _Run(BaseModel):
    commit: _Commit
    date: Annotated[float, Field(ge=0, lt=1e14)] | None = None
    tool: str | None = None
    benches: list[_Bench]


class _History(BaseModel):
    repository_url: Label | None = Field(default=None, alias="repoUrl")
    entries: dict[str, list[_Run]]


def recognises_history(value: Any) -> bool:
    suites = value.get("entries") if isinstance(value, dict) else None
    return isinstance(suites, dict) and all(isinstance(runs, list) for runs in suites.values())


def recognises_custom(value: Any) -> bool:
    return isinstance(value, list) and any(
        isinstance(item, dict) and {"name", "value"} <= item.keys() for item in value
    )


def read_history(value: Any, reading: Reading) -> None:
    """A run for each entry, so that importing the file again after it has grown adds only what is new."""
    history = validate(_History, value, reading)
    # Go's -count repeats a benchmark. With other tools, two entries of one name may be two benchmarks.
    reading.repeats_are_samples = all(run.tool == "go" for runs in history.entries.values() for run in runs)
    for suite, runs in history.entries.items():
        for run in runs:
            place = f" at {short_sha(run.commit.id)}"
            request = _PULL_REQUEST.search(run.commit.url or "")
            seconds = run.date and (run.date / 1000 if run.date > _FIRST_MILLISECOND else run.date)
            reading.runs.append(
                FoundRun(
                    [_with_direction(_entry(bench, suite, place), run.tool) for bench in run.benches],
                    commit=_commit(run.commit, history.repository_url, reading),
                    pull_request=int(request[1]) if request else None,
                    measured_at=datetime.fromtimestamp(seconds, timezone.utc) if seconds else None,
                )
            )


def read_custom(value: Any, reading: Reading) -> None:
    """`--benchmark` is the suite's name, with which the series of an imported `data.js` go on."""
    reading.used_hints.add("benchmark")
    entries = [_entry(bench, reading.hints.benchmark) for bench in validate(list[_Bench], value, reading)]
    for entry in entries:
        # The workflow holds the direction, and the action's own examples have sizes that go either way.
        if parse_unit(entry.unit or "").dimension is BYTES and size_direction("", [entry.benchmark]) != "higher":
            if not reading.hints.better:
                raise missing_direction(entry)
            entry.better = reading.hints.better
    reading.runs.append(FoundRun(entries))


def _entry(bench: _Bench, suite: str | None, place: str = "") -> Entry:
    benchmark = f"{suite} / {bench.name}" if suite else bench.name
    unit = tidy_unit((bench.unit or "").strip().partition("\t")[0])  # Go's further figures end up in the unit
    return Entry(f"{benchmark!r}{place}", benchmark, value=bench.value, unit=unit)


def _with_direction(entry: Entry, tool: str | None) -> Entry:
    """A time or a rate overrules the tool, since the action takes even JMH's ops/s as smaller-is-better."""
    if parse_unit(entry.unit or "").dimension in (None, BYTES):
        is_custom = (tool or "").startswith("custom")  # then its author chose, perhaps for errors/s
        entry.better = "higher" if is_rate(entry.unit or "") and not is_custom else _TOOLS.get(tool or "")
    return entry


def _commit(commit: _Commit, repository_url: str | None, reading: Reading) -> Commit:
    author = commit.author.name if commit.author else None
    return Commit(
        sha=commit.id.strip() or commit.id,
        committed_at=reading.moment(commit.timestamp),
        message=storable(commit.message, limits.TEXT_LENGTH),
        author=storable(author, limits.NAME_LENGTH),
        repository_url=repository_url or None,
    )
