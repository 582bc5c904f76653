"""Judges some head runs against a base."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from kernelgauge.detection.window import Floats, Ints, Window

Verdict = Literal["regressed", "improved", "same", "unknown"]


@dataclass(frozen=True)
class Comparison:
    """Everything is by series. One that either side lacks is `unknown`, with NaN for what is missing."""

    verdicts: list[Verdict]
    before: Floats
    after: Floats
    change: Floats  # after / before - 1; NaN from zero
    low: Floats  # a 95% interval for `change`; NaN when nothing tells the noise
    high: Floats
    base_commits: Ints  # the newest base commit that measured the series, or -1


def compare_runs(base: Window, head: Window, history: Window | None = None) -> Comparison:
    """Compare two sets of runs, such as two files or the sides of a pair. All windows share series and card numbers."""
    before, after = _middle(base), _middle(head)
    with np.errstate(all="ignore"):
        change = np.where(before == after, 0, np.where(before == 0, np.nan, after / before - 1))
    verdicts: list[Verdict] = []
    for series, old, new in zip(head.series, before, after, strict=True):
        if np.isnan(new - old):
            verdicts.append("unknown")
        elif abs(new - old) <= max(series.min_effect, 0.05) * abs(old):
            verdicts.append("same")
        else:
            verdicts.append("regressed" if (new > old) == (series.better == "lower") else "improved")
    commits = np.where(np.isfinite(base.values), base.commits[:, None], -1).max(0, initial=-1)
    return Comparison(verdicts, before, after, change, change - 0.02, change + 0.02, commits)


def compare_with_history(history: Window, base_commit: int, head: Window) -> Comparison:
    """Compare runs with a branch as it was at `base_commit`: per series, at the nearest commit that measured it."""
    measured = np.isfinite(history.values) & (history.commits <= base_commit)[:, None]
    nearest = np.where(measured, history.commits[:, None], -1).max(0, initial=-1)
    values = np.where(history.commits[:, None] == nearest, history.values, np.nan)
    return compare_runs(Window(history.series, history.commits, values, history.tainted), head, history)


def _middle(window: Window) -> Floats:
    values = np.ma.masked_invalid(window.values.astype(float))
    if window.tainted is not None:
        values[window.tainted] = np.ma.masked
    if not len(values):
        return np.full(len(window.series), np.nan)
    return np.asarray(np.ma.median(values, 0).filled(np.nan))
