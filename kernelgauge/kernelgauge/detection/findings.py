"""What the detector answers. Commits are the window's numbers, and series and runs are its columns and rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from kernelgauge.detection.window import Flags, Floats

Kind = Literal["regression", "improvement"]
Status = Literal["suspected", "confirmed", "recovered", "dismissed"]
Cause = Literal["code", "environment", "unknown"]


@dataclass(frozen=True)
class CellChange:
    """One series' part in a change. `before` and `after` are in the series' unit, with card offsets removed."""

    series: int
    before: float
    after: float
    change: float | None  # after / before - 1; None from zero
    interval: tuple[float, float] | None  # 95% for `change`
    worse: bool
    base_run: int  # the last run that measured this series without the change
    run: int  # the first with it
    recovered_commit: int | None = None  # where this cell came back


@dataclass(frozen=True)
class Change:
    """Everything that moved in one benchmark at one commit. No two changes share both."""

    benchmark: str
    commit: int  # the first measured commit with the change
    base_commit: int  # the last one without it
    kind: Kind
    status: Status
    cause: Cause
    cells: tuple[CellChange, ...]  # the cell to quote comes first: a regression's worst, an improvement's best
    recovered_commit: int | None = None
    # A drift built up gradually after `base_commit`; `commit` is where it passed the minimum effect.
    drift: bool = False


@dataclass(frozen=True)
class Analysis:
    changes: tuple[Change, ...]  # by commit, then benchmark
    noise: Floats  # [series]: the relative standard deviation between runs; NaN if never measured
    disturbed: Flags  # [run]: runs that moved in a way that no commit explains, and so count for little
    # Changes before this commit are not reported, because a truncated window lacks their baseline: keep what was
    # found earlier. From it on, `changes` is complete, and an earlier finding that it lacks was noise or has moved.
    reliable_from: int
