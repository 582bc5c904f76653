"""The sequential test: after each round, which series are worse, better, the same, or still open.

A round gives a series one difference, head minus base on a log scale, from two fresh processes. Its estimate is the
20% trimmed mean, with Tukey and McLaughlin's standard error, so that a stray process costs rounds and not the answer.
The variance is moderated towards that of the series' family, since a few rounds say little about it.

A change must reach the minimum effect and pass two tests, each within the error budget, which is split over the rounds
and the series:
- Student's t, against no change.
- A count of the rounds that show it. A kernel with two speeds, as from an autotuner, defeats any t-test by landing the
  same way a few times. But in one round it is slow at the head and fast at the base with a chance of 1/4 at most.

A series is the same once its interval lies within the minimum effect. That needs no split: calling all of them the same
is wrong only if it is wrong for a given one that changed.

A verdict stands from the round that gave it, so measuring a series further, or no further, does not alter it.
Time is O(series × rounds² × log rounds).
"""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from kernelgauge.detection.arrays import Flags, Floats, Ints, group_median, median
from kernelgauge.detection.distributions import fewest_successes, t_critical_value

ERROR_BUDGET = 0.05  # the chance that identical code has any series called changed, however long the test goes on
FEWEST_FOR_SAME = 2
FEWEST_FOR_CHANGE = 4

_OUTSIDE_FOR_SAME = 0.02
_OUTSIDE_INTERVAL = 0.05
_MOST_BORROWED_DOF = 4
_TWO_SPEED_CHANCE = 0.25


@dataclass(frozen=True)
class Decisions:
    """Each series' result, from the round that decided it or else the last. Levels are NaN where there is no pair."""

    decided: Flags
    direction: Ints  # 1 worse, -1 better, 0 the same or open
    pairs: Ints
    level: Floats  # of the base
    change: Floats
    margin: Floats  # half of a 95% interval; NaN from one pair


def decide(base: Floats, head: Floats, min_effect: Floats, families: Ints) -> Decisions:
    """`base` and `head` are [series, round], scaled so that more is worse, with NaN where there is no value."""
    paired = np.isfinite(base) & np.isfinite(head)
    base, head = np.where(paired, base, np.nan), np.where(paired, head, np.nan)
    standing = _look(base[:, :1], head[:, :1], min_effect, families)
    for rounds in range(2, base.shape[1] + 1):
        latest = _look(base[:, :rounds], head[:, :rounds], min_effect, families)
        keep = standing.decided | ~paired[:, rounds - 1]
        standing = Decisions(
            *(np.where(keep, getattr(standing, one.name), getattr(latest, one.name)) for one in fields(Decisions))
        )
    return standing


def _look(base: Floats, head: Floats, min_effect: Floats, families: Ints) -> Decisions:
    differences = (head - base).astype(float)
    pairs = np.isfinite(differences).sum(1)
    change, error, dof = _estimate(differences, pairs, families)
    # These shares add up to the budget over all numbers of pairs from the fewest on.
    counted = np.maximum(pairs, FEWEST_FOR_CHANGE)
    budget = ERROR_BUDGET * (FEWEST_FOR_CHANGE - 1) / (counted * (counted - 1))

    unsteady = max(int((np.maximum(_range(base), _range(head)) > min_effect).sum()), 1)
    showing = (differences * np.sign(change)[:, None] > min_effect[:, None] / 2).sum(1)
    needed = [
        fewest_successes(count, _TWO_SPEED_CHANCE, share / 2 / unsteady)
        for count, share in zip(pairs.tolist(), budget.tolist(), strict=True)
    ]
    size = np.abs(change)
    changed = (pairs >= FEWEST_FOR_CHANGE) & (size >= min_effect) & (showing >= np.array(needed))
    changed &= size > error * _critical_values(dof, budget / len(pairs))
    same = (pairs >= FEWEST_FOR_SAME) & (size + error * _critical_values(dof, _OUTSIDE_FOR_SAME) < min_effect)
    direction = np.where(changed, np.sign(change), 0).astype(np.int64)
    return Decisions(
        changed | same, direction, pairs, median(base), change, error * _critical_values(dof, _OUTSIDE_INTERVAL)
    )


def _estimate(differences: Floats, pairs: Ints, families: Ints) -> tuple[Floats, Floats, Ints]:
    """The trimmed mean, its standard error, and that error's degrees of freedom."""
    ordered = np.sort(differences, axis=1)
    cut = pairs // 5
    kept = pairs - 2 * cut
    ends = np.take_along_axis(ordered, np.stack([cut, np.maximum(pairs - cut - 1, 0)], axis=1), axis=1)
    winsorised = np.clip(ordered, ends[:, :1], ends[:, 1:])
    total = np.nansum(winsorised, axis=1)
    change = (total - cut * ends.sum(1)) / np.maximum(kept, 1)
    dof = np.maximum(kept - 1, 1)
    squares = np.nansum(np.square(winsorised - (total / np.maximum(pairs, 1))[:, None]), axis=1)
    variance = np.where(pairs > 1, squares / dof, np.nan)

    typical = group_median(variance / (1 - 2 / (9 * dof)) ** 3, families)  # the divisor is a chi-square's median
    relatives = np.bincount(families, np.isfinite(variance)).astype(np.int64)[families] - 1
    borrowed = np.clip(relatives // 2, 0, _MOST_BORROWED_DOF)
    moderated = (dof * variance + borrowed * typical) / (dof + borrowed)
    return change, np.sqrt(moderated / np.maximum(kept, 1)), dof + borrowed


def _range(values: Floats) -> Floats:
    return np.asarray(np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1))


def _critical_values(dof: Ints, outside: Floats | float) -> Floats:
    chances = np.broadcast_to(outside, dof.shape).tolist()
    return np.array([t_critical_value(*pair) for pair in zip(dof.tolist(), chances, strict=True)])
