"""Compares two commits: checks them out, measures them in turn, and writes the report."""

from __future__ import annotations

import filecmp
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from kernelgauge.compare import report as reports
from kernelgauge.compare.descriptions import environment_differences
from kernelgauge.compare.paired import BASE, HEAD, overall_verdict
from kernelgauge.document.schema import Commit
from kernelgauge.errors import UserError
from kernelgauge.text import counted
from kernelgauge_runners.ab.checkouts import Checkout, CheckoutCache
from kernelgauge_runners.ab.explain import Explained, explain
from kernelgauge_runners.ab.rounds import Budget, PairedRun, alternate
from kernelgauge_runners.ab.sides import Side, open_side
from kernelgauge_runners.ab.workload import Workload
from kernelgauge_runners.ab.worktrees import snapshot
from kernelgauge_runners.context.git import Repository
from kernelgauge_runners.context.settings import WHAT_TO_CONFIGURE

_WORKING_TREE = "the working tree"


@dataclass(frozen=True)
class SideSpec:
    """What one side runs: a git revision, or None for the working tree, and an interpreter."""

    revision: str | None = None
    python: str = sys.executable


@dataclass(frozen=True)
class Comparison:
    """The outcome of an A/B. With uncommitted changes, the head is the commit that they are on, marked as dirty."""

    report: reports.Report
    run: PairedRun
    base: Commit
    head: Commit
    conclusive_items: list[reports.Item]
    explained: list[Explained]


def compare_commits(
    checkouts: CheckoutCache, base: SideSpec, head: SideSpec, workload: Workload, budget: Budget, *, explains: int = 0
) -> Comparison:
    """`explains` is how many of the regressions to explain."""
    repository = checkouts.repository
    shas = [
        snapshot(repository, checkouts.note) if one.revision is None else find_commit(repository, one.revision)
        for one in (base, head)
    ]
    if not (workload.suites or workload.scripts):
        flags = "ab, bisect and explain also take --suite and --script"
        raise UserError(f"There is nothing to measure; {WHAT_TO_CONFIGURE} ({flags}).")
    with ExitStack() as stack:
        built = [
            stack.enter_context(checkouts.checkout(sha, one.python))
            for sha, one in zip(shas, (base, head), strict=True)
        ]
        sides = [
            stack.enter_context(open_side(name, checkout, workload, checkouts.note, checkouts.stop))
            for name, checkout in zip((BASE, HEAD), built, strict=True)
        ]
        run = alternate(sides[0], sides[1], budget, checkouts.note, workload.former_cells)
        notes = list(_notes(sides[0], sides[1], workload, run))
        conclusive = conclusive_items(run, sides)
        explained = explain(sides, run, explains, repository, checkouts.note) if explains else []
    commits = [_commit(repository, one, sha) for one, sha in zip((base, head), shas, strict=True)]
    named = [
        reports.Side(name=one.revision or _WORKING_TREE, commit=commit.sha)
        for one, commit in zip((base, head), commits, strict=True)
    ]
    report = reports.build_report(named[0], named[1], run.judgement.items, notes)
    report.verdict = overall_verdict(report, budget.min_effect)
    return Comparison(report, run, commits[0], commits[1], conclusive, explained)


def conclusive_items(run: PairedRun, sides: Sequence[Side]) -> list[reports.Item]:
    """Return the items for a program that acts on them without reading the report's notes.

    "same" becomes "unknown" where both sides may have run one copy of the code, which hides any change.
    """
    installed = sorted({name for side in sides for name in side.checkout.guard.imports.installed})
    borrowed = {
        benchmark: name
        for side in sides
        for benchmark, source in side.sources.items()
        for name in side.checkout.borrowed.intersection([source, *source.split()])
    }

    def doubted(item: reports.Item) -> reports.Item:
        if item.verdict not in ("same", "unknown") or not (installed or item.benchmark in borrowed):
            return item
        if installed:
            note = f"an installed {installed[0]} was measured, and not the commits' own; set import_paths"
        else:
            note = f"a commit lacks {borrowed[item.benchmark]}, so both ran the same file"
        return replace(item, verdict="unknown", low=None, high=None, note=note)

    return list(map(doubted, run.judgement.items))


def find_commit(repository: Repository, revision: str) -> str:
    if sha := repository.resolve(revision):
        return sha
    is_shallow = repository.run("rev-parse", "--is-shallow-repository") == "true"
    raise UserError(f"This clone has no commit {revision!r}{'; it is shallow, so fetch that first' * is_shallow}.")


def _commit(repository: Repository, spec: SideSpec, sha: str) -> Commit:
    committed = find_commit(repository, "HEAD") if spec.revision is None else sha
    return repository.commit(committed).model_copy(update={"dirty": committed != sha})


def _notes(base: Side, head: Side, workload: Workload, run: PairedRun) -> Iterator[str]:
    before, after = run.measurements[0]
    ending = ", and then interrupted" if run.interrupted else ""
    yield f"Measured on {after.device.model} in {counted(len(run.measurements), 'round')}{ending}."
    if base.checkout.sha == head.checkout.sha and base.checkout.python == head.checkout.python:
        yield "Both sides are the same code."
    if changes := environment_differences(before.environment, after.environment):
        yield f"The environment differs: {', '.join(change.text for change in changes)}."
    for source in dict.fromkeys("\n".join(head.sources.values()).splitlines()):
        files = [side.checkout.root / workload.folder / source for side in (base, head)]
        if all(file.is_file() for file in files) and not filecmp.cmp(files[0], files[1], shallow=False):
            yield f"{source} itself differs, and each side ran its own."
    for name, side in ((BASE, base), (HEAD, head)):
        yield from (f"The {name} has no {file}, and ran the working tree's." for file in sorted(side.checkout.borrowed))
        yield from _import_notes(name, side.checkout)


def _import_notes(side: str, checkout: Checkout) -> Iterator[str]:
    imports = checkout.guard.imports
    if own := sorted(name for name in imports.own if not name.startswith(("__", "kernelgauge_suite_"))):
        yield f"The {side} imported {', '.join(own)} from its own checkout."
    for name in sorted(imports.refused):
        yield f"The {side} has no {name} of its own, and was refused another's."
    for name in sorted(imports.installed):
        yield f"The {side} imported an installed {name}, not its own; to compare that too, set import_paths."
