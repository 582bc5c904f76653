"""Prints a bisection: its steps, and the commit that it blames."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

from pydantic_core import to_jsonable_python

from kernelgauge.compare.bisection import describe_remainder
from kernelgauge.compare.report import Item
from kernelgauge.document.units import format_change
from kernelgauge.text import counted, short_sha
from kernelgauge_cli.options import Format
from kernelgauge_cli.reports import print_comparison
from kernelgauge_cli.terminal import note, print_table, printable
from kernelgauge_runners.ab.bisect import Bisection, Probe
from kernelgauge_runners.context.git import Repository

_MOST_SUSPECTS = 20


def note_probe(probe: Probe) -> None:
    note(f"{short_sha(probe.sha)}: {probe.mark}, {probe.problem or _effect(probe.item)}")


def print_bisection(bisection: Bisection, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"culprit": bisection.culprit, **to_jsonable_python(bisection)}))
        return
    repository = Repository.containing(Path.cwd())
    print_comparison(bisection.proof or bisection.ends, Format.table, all_rows=False)
    if bisection.probes:
        print(f"\nSteps, by {printable(str(bisection.followed[0].cell))}")
        rows = [
            [short_sha(probe.sha), probe.mark, _effect(probe.item), probe.problem or _subject(repository, probe.sha)]
            for probe in bisection.probes
        ]
        print_table(["commit", "mark", "against GOOD", "note"], rows, ["against GOOD"])
    print("", *map(printable, _conclusion(bisection, repository)), sep="\n")


def _conclusion(bisection: Bisection, repository: Repository) -> Iterator[str]:
    if not bisection.followed:
        yield "No cell was shown to be slower or to fail at the bad commit, so there is nothing to bisect."
        return
    last, count = bisection.suspects[-1], counted(len(bisection.suspects), "commit")
    if bisection.culprit:
        yield f"The first bad commit is {last}"
        yield f"  {_subject(repository, last)} ({repository.commit(last).author})"
        if bisection.proof and (remainder := describe_remainder(bisection.followed, bisection.proof.items)):
            yield f"{remainder} Bisect the commits before it and after it."
        if len(repository.parents(last)) > 1:
            yield "It is a merge, and the commits of the merged branch were not measured."
    elif bisection.proof and not bisection.is_proven:
        yield f"No commit is to blame: {short_sha(last)} passes the halfway point, but shows no regression by itself."
    else:
        cause = "the others had to be skipped" if bisection.proof else "the search was interrupted"
        yield f"The first bad commit is one of {count} after {short_sha(bisection.last_good)}; {cause}."
        yield from (f"  {short_sha(sha)} {_subject(repository, sha)}" for sha in bisection.suspects[-_MOST_SUSPECTS:])
    changed = (item.benchmark for item in bisection.ends.items if item.verdict == "regressed")
    if others := [name for name in dict.fromkeys(changed) if name != bisection.followed[0].benchmark]:
        yield f"Also slower between the ends, perhaps from another commit: {', '.join(others)}. --filter selects one."


def _effect(item: Item | None) -> str:
    if item and item.verdict == "failed":
        return "fails"
    return "" if item is None or item.change is None else format_change(item.change)


def _subject(repository: Repository, sha: str) -> str:
    return (repository.commit(sha).message or "").partition("\n")[0]
