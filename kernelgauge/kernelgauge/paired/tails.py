"""The far tails of two distributions, exactly, which is where an error budget shared by many cells ends up."""

from __future__ import annotations

import math
from functools import lru_cache


@lru_cache(maxsize=4096)
def student_reach(dof: int, outside: float) -> float:
    """The t that Student's distribution exceeds in size with probability `outside`."""
    low, high = 0.0, math.pi / 2
    for _ in range(60):
        angle = (low + high) / 2
        low, high = (angle, high) if 1 - _student_inside(dof, angle) > outside else (low, angle)
    return math.sqrt(dof) * math.tan(high)


def _student_inside(dof: int, angle: float) -> float:
    """P(|t| < √dof tan(angle)), which for whole degrees of freedom is a finite series in the angle's cosine."""
    cosine, is_odd = math.cos(angle), dof % 2
    term, total = cosine if is_odd else 1.0, 0.0
    for power in range(is_odd, dof - 1, 2):
        total += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * total) if is_odd else math.sin(angle) * total


@lru_cache(maxsize=4096)
def fewest_successes(trials: int, chance: float, tail: float) -> int:
    """The least count that is reached with probability `tail` at most. More than `trials` if there is none."""
    reached = 0.0
    for count in range(trials, -1, -1):
        reached += math.comb(trials, count) * chance**count * (1 - chance) ** (trials - count)
        if reached > tail:
            return count + 1
    return 0
