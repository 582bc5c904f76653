"""Finds the commit that changed a timing: compares the two ends, bisects between them, and confirms the result.

It follows up to six of the worst benchmark's worst cells, or the cells that newly fail if nothing is slower. A commit
is bad once the worst cell with an answer is halfway to the bad end. Skipped commits just before the first bad one are
listed with it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from kernelgauge.compare.bisection import Mark, halfway_effects, mark_commit, next_step, worst_items
from kernelgauge.compare.report import Item, Report
from kernelgauge.errors import UserError
from kernelgauge.text import counted, short_sha
from kernelgauge_runners.ab.builds import BuildError
from kernelgauge_runners.ab.checkouts import CheckoutCache
from kernelgauge_runners.ab.compare import SideSpec, compare_commits, find_commit
from kernelgauge_runners.ab.rounds import Budget
from kernelgauge_runners.ab.workload import LoadError, Workload
from kernelgauge_runners.context.git import GitError, Repository
from kernelgauge_runners.interruption import StoppedError


@dataclass(frozen=True)
class Probe:
    """One commit compared with the good end. `item` is the worst followed series, and `problem` why there is none."""

    sha: str
    mark: Mark
    item: Item | None
    problem: str | None


@dataclass(frozen=True)
class Bisection:
    """The outcome of a bisection.

    `followed` has the series that differ most between the `ends`, and is empty if none does. `proof` compares the
    last suspect with the first one's parent.
    """

    ends: Report
    followed: list[Item]
    probes: list[Probe]
    last_good: str
    suspects: tuple[str, ...]
    proof: Report | None

    @property
    def is_proven(self) -> bool:
        return self.proof is not None and mark_commit(self.followed, self.proof.items) == "bad"

    @property
    def culprit(self) -> str | None:
        return self.suspects[0] if self.is_proven and len(self.suspects) == 1 else None


def bisect_commits(
    checkouts: CheckoutCache, good: str, bad: str, workload: Workload, budget: Budget, on_probe: Callable[[Probe], None]
) -> Bisection:
    """Bisect from `good` to `bad`. After an interruption the suspects are those left, and there is no proof."""
    chain = _chain(checkouts.repository, good, bad)
    checkouts.note(f"Comparing the two ends of {counted(len(chain) - 1, 'commit')}.")
    ends = _compare(checkouts, chain[0], chain[-1], workload, budget)
    followed = worst_items(ends.items)
    marks: dict[str, Mark] = {}
    probes: list[Probe] = []
    step, proof = next_step(chain, marks), None
    if not followed:
        return Bisection(ends, followed, probes, step.last_good, step.suspects, proof)

    checkouts.note(f"Following {counted(len(followed), 'cell')} of {followed[0].benchmark}.")
    workload = replace(workload, cells={item.cell for item in followed}, cell_filter=None)
    halfway = replace(budget, min_effect=halfway_effects(followed))
    try:
        while step.commit:
            probes.append(_probe(checkouts, chain[0], step.commit, followed, workload, halfway))
            on_probe(probes[-1])
            marks[step.commit] = probes[-1].mark
            step = next_step(chain, marks)
        # A wrong mark, or a slow creep that merely passed the halfway point here, must not put the blame on a commit.
        # The parent is `last_good`, unless the good end was merged into this line, which until then lacks its work.
        before = next(iter(checkouts.repository.parents(step.suspects[0])), step.last_good)
        if probes:
            checkouts.note(f"Comparing {short_sha(step.suspects[-1])} with {short_sha(before)}, to be sure.")
        proof = _compare(checkouts, before, step.suspects[-1], workload, budget) if probes else ends
    except StoppedError:
        checkouts.note("Interrupted.")
    return Bisection(ends, followed, probes, step.last_good, step.suspects, proof)


def _chain(repository: Repository, good: str, bad: str) -> list[str]:
    """Return the commits from `good` to `bad` along first parents, so that a merged branch counts as its merge."""
    first, last = find_commit(repository, good), find_commit(repository, bad)
    if first == last:
        raise UserError(f"{good} and {bad} are the same commit.")
    if repository.merge_base(first, last) != first:
        raise UserError(f"{good} is not an ancestor of {bad} in this clone; name the good commit first.")
    return [first, *repository.run("rev-list", "--first-parent", "--reverse", last, f"^{first}", "--").split()]


def _compare(checkouts: CheckoutCache, base: str, head: str, workload: Workload, budget: Budget) -> Report:
    comparison = compare_commits(checkouts, SideSpec(base), SideSpec(head), workload, budget)
    if comparison.run.interrupted:
        raise StoppedError
    return comparison.report


def _probe(
    checkouts: CheckoutCache, good: str, sha: str, followed: Sequence[Item], workload: Workload, budget: Budget
) -> Probe:
    try:
        items = _compare(checkouts, good, sha, workload, budget).items
    except (BuildError, GitError, LoadError) as error:
        return Probe(sha, "skip", None, str(error))
    mark, worst = mark_commit(followed, items), followed[0]
    of_cell = [item for item in items if item.cell == worst.cell]
    item = next((item for item in of_cell if item.series_key == worst.series_key), None)
    failure = next((item.note for item in items if item.verdict == "failed"), None)
    problem = failure or (item and item.note) or "No cell gave an answer." if mark == "skip" else None
    return Probe(sha, mark, item or next(iter(of_cell), None), problem)
