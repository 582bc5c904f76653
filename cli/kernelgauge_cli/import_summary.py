"""Prints what `import` has understood of each file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TextIO

from kernelgauge.document.schema import FAILED_STATUSES, Result, RunDocument
from kernelgauge.document.units import format_value
from kernelgauge.importers.reading import list_some
from kernelgauge.text import counted, short_sha
from kernelgauge_cli.terminal import printable
from kernelgauge_runners.api.import_ import ConvertedFile
from kernelgauge_runners.context.run_context import NO_COMMIT

_MOST_BENCHMARKS = 5


def print_summaries(converted: Sequence[ConvertedFile], stream: TextIO, *, in_full: bool) -> None:
    for file in converted:
        print(printable(f"{file.name}: {file.format}"), file=stream)
        for line in [*_summarise(file.documents, in_full=in_full), *(f"Note: {text}" for text in file.notes)]:
            print(f"  {printable(line)}", file=stream)
    stream.flush()


def _summarise(documents: Sequence[RunDocument], *, in_full: bool) -> Iterator[str]:
    """The totals and the place in history, then for each benchmark what its series are made of."""
    results = [result for document in documents for result in document.results]
    statuses = Counter(result.status for result in results)
    series = {(d.device.model, r.cell, r.metric, r.timer) for d in documents for r in d.results if r.status == "ok"}
    failed = sum(statuses[status] for status in FAILED_STATUSES)
    rest = [f", {counted(n, 'cell')} {what}" for n, what in ((statuses["skipped"], "skipped"), (failed, "failed")) if n]
    values, runs = counted(statuses["ok"], "value"), counted(len(documents), "run")
    yield f"{values} of {len(series):,} series in {runs}{''.join(rest)}"
    yield f"GPU: {list_some(_distinct([document.device.model for document in documents]), most=8)}"
    yield f"Commit: {_describe_commits(documents)}"

    by_benchmark: dict[str, list[Result]] = {}
    for result in results:
        by_benchmark.setdefault(result.benchmark, []).append(result)
    shown = list(by_benchmark.items())[: None if in_full else _MOST_BENCHMARKS]
    for name, of_benchmark in shown:
        yield f"{name}: {_describe_benchmark(of_benchmark)}"
        measured = [result for result in of_benchmark if result.status == "ok"]
        for result in measured[:1] + measured[1:][-1:] if in_full else []:
            yield f"  {result.cell} = {format_value(result.value or 0, result.unit or '')}"
    if len(shown) < len(by_benchmark):
        yield f"and {counted(len(by_benchmark) - len(shown), 'more benchmark')}, which --dry-run shows"


def _describe_commits(documents: Sequence[RunDocument]) -> str:
    shas = _distinct([document.commit.sha for document in documents])
    if shas == [NO_COMMIT]:
        return "none"
    first, last = short_sha(shas[0]), short_sha(shas[-1])
    commits = first if len(shas) == 1 else f"{len(shas):,} from {first} to {last}"
    return f"{commits}, {list_some(_distinct([_describe_place(document) for document in documents]))}"


def _describe_place(document: RunDocument) -> str:
    if document.pull_request:
        return f"for pull request {document.pull_request.number}"
    if document.purpose != "history" or document.commit.dirty:
        return "out of history"
    return f"on {document.commit.branch or 'the tracked branch'}"


def _describe_benchmark(results: list[Result]) -> str:
    axes = _distinct([name for result in results for name in result.params])
    providers = _distinct([result.provider for result in results if result.provider])
    measures = [(r.unit if r.metric == r.unit else f"{r.metric} in {r.unit}", r.better) for r in results if r.unit]
    metrics = _distinct([f"{measure}, {better} is better" for measure, better in measures])
    parts = [f"axes {', '.join(axes)}" if axes else "", f"providers {', '.join(providers)}" if providers else ""]
    return "; ".join(filter(None, [counted(len({result.cell for result in results}), "cell"), *parts, *metrics]))


def _distinct(names: list[str]) -> list[str]:
    return list(dict.fromkeys(names))
