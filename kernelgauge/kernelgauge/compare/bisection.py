"""Steers a bisection: chooses the commit to measure next, and marks a measured one as good, bad or skipped."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from kernelgauge.compare.paired import MinEffect, ran_at_head
from kernelgauge.compare.report import Item
from kernelgauge.detection.window import DEFAULT_MIN_EFFECT
from kernelgauge.document.cells import Cell
from kernelgauge.document.units import format_change

Mark = Literal["good", "bad", "skip"]

_MOST_FOLLOWED = 6
_STRETCH_OF_A_SKIP = 1 / 8  # of the range
_LEAST_REMAINDER = 0.2  # of a change, below which two A/Bs may differ by chance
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
    """Each cell's minimum effect in an A/B of the good end and a commit in between: half of its whole change."""
    halves: dict[Cell, float] = {}
    for item in followed:
        if item.verdict == "regressed":
            halves.setdefault(item.cell, math.sqrt(1 + min(item.worsening, _LARGEST_WORSENING)) - 1)
    return lambda cell: halves.get(cell, DEFAULT_MIN_EFFECT)


def mark_commit(followed: Sequence[Item], items: Iterable[Item]) -> Mark:
    """Mark a commit by `items`, its A/B against the good end.

    The worst followed series that has an answer decides. A vote would follow the milder cells to another commit, and
    blame that for the worst.
    """
    if failing := {one.cell for one in followed if one.verdict == "failed"}:
        return _mark_failure(failing, list(items))
    answer = next((now for _, now in _answers(followed, items)), None)
    return "skip" if answer is None else "bad" if answer.verdict == "regressed" else "good"


def describe_remainder(followed: Sequence[Item], items: Iterable[Item]) -> str | None:
    """A sentence, if `items`, the A/B of the culprit and its parent, falls well short of the whole change."""
    for whole, own in _answers(followed, items):
        rest = (1 + whole.worsening) / (1 + max(own.worsening, 0)) - 1
        if (
            rest >= max(DEFAULT_MIN_EFFECT, _LEAST_REMAINDER * whole.worsening)
            and whole.change
            and own.change is not None
        ):
            sizes = f"{format_change(own.change)} of the {format_change(whole.change)} in {whole.cell}"
            return f"It accounts for only {sizes}; the rest comes from other commits."
    return None


def _answers(followed: Sequence[Item], items: Iterable[Item]) -> list[tuple[Item, Item]]:
    """Each followed series that `items` has decided, with its item there."""
    decided = {one.series_key: one for one in items if one.verdict in ("regressed", "same", "improved")}
    return [(one, decided[one.series_key]) for one in followed if one.series_key in decided]


def _mark_failure(failing: set[Cell], items: Sequence[Item]) -> Mark:
    """Failing beside a good end that now fails too shows nothing, nor does not getting as far as the cell."""
    own = [item for item in items if item.cell in failing]
    if failed := [item for item in own if item.verdict == "failed"]:
        return "skip" if all(item.already_failed for item in failed) else "bad"
    if own:
        return "good" if any(map(ran_at_head, own)) else "skip"
    # A cell that is yet to be added has no item, and neither has a script's crash once the script runs.
    return "skip" if any(item.verdict == "failed" and not item.already_failed for item in items) else "good"
