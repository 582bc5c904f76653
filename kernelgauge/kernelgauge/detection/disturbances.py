"""Runs that the machine moved. A commit moves a few families, a neighbour or a slow host some cells of most."""

from __future__ import annotations

import numpy as np

from kernelgauge.detection.grid import Grid
from kernelgauge.detection.window import Flags, Floats

CHANGED_FAMILIES = 2  # a commit may well change this many at once,
CHANGED_SHARE = 0.1  # or this share of them; only the rest bear witness to the run
DISTURBED_SHARE = 0.04  # of the witnesses' values moved in a disturbed run,
DISTURBED_TIMES = 2.5  # and this many times the share that three runs in four stay within
LEAN_DOUBT = 1  # stray on each side that every run is assumed to have


class Witnesses:
    """The values whose code is not known to have changed."""

    def __init__(self, grid: Grid) -> None:
        family_count = grid.families.max() + 1
        self._shape = len(grid.window.commits) + 1, family_count
        self._slots = np.where(grid.rebuilt, 0, grid.runs + 1) * family_count + grid.families[:, None]
        self._counts = self._count(np.ones(grid.runs.shape, bool))

    def hear(self, moved: Flags) -> tuple[Floats, Flags]:
        """By run: the share of the witnesses that `moved` marks, and whether that is too many for a commit."""
        counts = self._counts
        shares = np.sort(np.where(counts > 0, self._count(moved) / np.maximum(counts, 1), np.inf), axis=1)
        present = (counts > 0).sum(1)
        heard = present - np.maximum(CHANGED_FAMILIES, (CHANGED_SHARE * present).astype(int))
        share = np.where(np.arange(shares.shape[1]) < heard[:, None], shares, 0).sum(1) / np.maximum(heard, 1)
        return share, share > max(DISTURBED_SHARE, DISTURBED_TIMES * np.sort(share)[(len(share) - 1) * 3 // 4])

    def _count(self, marked: Flags) -> Floats:
        counts = np.bincount(self._slots[marked], minlength=self._shape[0] * self._shape[1])
        return counts.reshape(self._shape)[1:].astype(float)


def lean_of(off_centre: Floats, strays: Flags) -> Floats:
    """[time], from -1 to 1: how much a column's `strays` favour the worse side. One cause mostly pushes one way."""
    worse, better = ((strays & side).sum(0) for side in (off_centre > 0, off_centre < 0))
    return np.asarray((worse - better) / (np.maximum(worse, better) + LEAN_DOUBT), np.float32)
