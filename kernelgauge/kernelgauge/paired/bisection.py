"""Which commit a bisection measures next, and what a measurement says about it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from kernelgauge.cells import Cell
from kernelgauge.comparing.report import Item
from kernelgauge.detection import DEFAULT_MIN_EFFECT
from kernelgauge.paired.rounds import MinEffect, ran_at_head

Mark = Literal["good", "bad", "skip"]

_MOST_FOLLOWED = 6
_STRETCH_OF_A_SKIP = 1 / 8  # of the range
_LARGEST_WORSENING = 3.0  # a series that rose from zero has no halfway


@dataclass(frozen=True)
class Step:
    """The first bad commit is one of `suspects`, which follow `last_good`. With no `commit` to measure, that is final:
    several suspects are then left only because all but the last were skipped."""

    commit: str | None
    last_good: str
    suspects: tuple[str, ...]


def next_step(chain: Sequence[str], marks: Mapping[str, Mark]) -> Step:
    """`chain` is oldest first, from a good commit to a bad one. Of marks that disagree, the oldest bad one counts."""
    if len(chain) < 2:
        raise ValueError("a bisection needs a good commit and a bad one")
    bad = next((index for index in range(1, len(chain)) if marks.get(chain[index]) == "bad"), len(chain) - 1)
    good = next((index for index in range(bad - 1, 0, -1) if marks.get(chain[index]) == "good"), 0)
    untried = [index for index in range(good + 1, bad) if chain[index] not in marks]
    skipped = [index for index in range(good + 1, bad) if chain[index] in marks]

    def promise(index: int) -> float:
        """The commits that it rules out at least, times a guess that it builds: broken commits come in stretches."""
        distance = min((abs(index - other) for other in skipped), default=math.inf)
        stretch = len(skipped) * (bad - good) * _STRETCH_OF_A_SKIP
        return min(index - good, bad - index) * (1 - stretch / (stretch + distance))

    commit = chain[max(untried, key=promise)] if untried else None
    return Step(commit, chain[good], tuple(chain[good + 1 : bad + 1]))


def worst_items(items: Iterable[Item], most: int = _MOST_FOLLOWED) -> list[Item]:
    """What to follow, of an A/B of the two ends: the worst regressions, or else the new failures. All are of one
    benchmark, since another may have another culprit."""
    listed = list(items)
    worst = sorted((one for one in listed if one.verdict == "regressed"), key=lambda one: -one.worsening)
    worst = worst or [one for one in listed if one.verdict == "failed" and not one.already_failed]
    return [one for one in worst if one.benchmark == worst[0].benchmark][:most]


def halfway_effects(followed: Iterable[Item]) -> MinEffect:
    """For an A/B of the good end and a commit in between: a cell has regressed once it is halfway to the bad end."""
    halves: dict[Cell, float] = {}
    for item in followed:
        if item.verdict == "regressed":
            halves.setdefault(item.cell, math.sqrt(1 + min(item.worsening, _LARGEST_WORSENING)) - 1)
    return lambda cell: halves.get(cell, DEFAULT_MIN_EFFECT)


def mark_commit(followed: Sequence[Item], items: Iterable[Item]) -> Mark:
    """By the vote of the followed series in `items`, the A/B of the good end and this commit. A tie is a skip."""
    wanted = {(one.cell, one.metric, one.timer) for one in followed}
    failing = {one.cell for one in followed if one.verdict == "failed"}
    if failing:
        return _mark_failure(failing, list(items))
    votes: Counter[Mark] = Counter()
    for item in items:
        if (item.cell, item.metric, item.timer) in wanted and item.verdict in ("regressed", "same", "improved"):
            votes["bad" if item.verdict == "regressed" else "good"] += 1
    return "skip" if votes["bad"] == votes["good"] else "bad" if votes["bad"] > votes["good"] else "good"


def _mark_failure(failing: set[Cell], items: Sequence[Item]) -> Mark:
    """Failing beside a good end that now fails too shows nothing, nor does not getting as far as the cell."""
    own = [item for item in items if item.cell in failing]
    if failed := [item for item in own if item.verdict == "failed"]:
        return "skip" if all(item.already_failed for item in failed) else "bad"
    if own:
        return "good" if any(map(ran_at_head, own)) else "skip"
    # A cell that is yet to be added has no item, and neither has a script's crash once the script runs.
    return "skip" if any(item.verdict == "failed" and not item.already_failed for item in items) else "good"
