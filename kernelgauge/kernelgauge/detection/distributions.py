"""Student's t, the Cauchy and the binomial distribution.

SciPy has them all, but pip replaces an older NumPy to install it, and a GPU host must keep its own.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from kernelgauge.detection.arrays import Floats


def cauchy(value: Floats, width: Floats) -> Floats:
    """The density of the Cauchy distribution."""
    return np.asarray(width / (np.pi * (np.square(width) + np.square(value))))


def t_quantile(dof: Floats) -> Floats:
    """Half a 95% interval of Student's t, by the Cornish-Fisher series: within 1% from two degrees of freedom."""
    return np.polyval([1.59, 2.556, 2.823, 2.372, 1.96], 1 / dof)


def t_p_value(t: Floats, dof: Floats) -> Floats:
    """The two-sided p-value of Student's t, through Wallace's normal approximation (1959)."""
    z = np.sqrt((dof - 0.5) * np.log1p(np.square(t) / dof))
    return np.array([math.erfc(value / 2**0.5) for value in z.tolist()])


@lru_cache(maxsize=4096)
def t_critical_value(dof: int, outside: float) -> float:
    """The t that Student's distribution exceeds in size with probability `outside`. It is exact far out in the tail."""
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
