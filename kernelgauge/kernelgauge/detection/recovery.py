"""When a later change undoes an earlier one."""

from __future__ import annotations


def came_back(before: float, after: float, now: float, min_effect: float) -> bool:
    """Whether a series that went from `before` to `after` is, at `now`, back where it was or beyond."""
    remaining = (now - before) * (1 if after > before else -1)
    return remaining <= min(abs(after - before) / 2, min_effect * abs(before))
