"""Says between which measured commits a change may lie.

The detector pools cells, so it sees faint changes, but it takes a level that only one run shows for an outlier. Among
sparse commits that may be a regression and its later fix. So every plain jump between neighbours is a suspect too.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kernelgauge.detection.arrays import MAD_TO_SIGMA, Floats, adjacent_columns, group_median, median
from kernelgauge.detection.baseline import Baseline
from kernelgauge.detection.detector import Change
from kernelgauge.detection.thresholds import T
from kernelgauge.detection.window import Window

_MODE_MARGIN = 1.5  # a jump must be this many times what a series does between runs of one commit


@dataclass(frozen=True)
class Suspect:
    """A possible change after the position `base`, up to `head`. `lone` are the ends that rest on one run."""

    base: int
    head: int
    worse: bool
    size: float
    lone: tuple[int, ...]
    confirmed: bool


def find_suspects(baseline: Baseline, changes: list[Change]) -> list[Suspect]:
    """Return the suspects, the largest regression first."""
    found = list(_jumps(baseline, changes))
    for change in changes:
        size = abs(math.log(max(1 + (change.cells[0].change or 1), 1e-9)))
        found.append(Suspect(change.base_commit, change.commit, change.worse, size, (), change.confirmed))
    return sorted(found, key=lambda one: (not one.worse, -one.size))


def outvoted_rows(window: Window, changes: list[Change]) -> Iterator[int]:
    """Yield the runs on the smaller side of a step within one commit. Its code is the same, so they were disturbed."""
    for change in (one for one in changes if one.base_commit == one.commit):
        cell = change.cells[0]
        rows = np.flatnonzero((window.commits == change.commit) & np.isfinite(window.values[:, cell.series]))
        fewer, more = sorted((rows[rows < cell.run], rows[rows >= cell.run]), key=len)
        yield from fewer.tolist() if len(more) >= T.confirm_runs else ()


def _jumps(baseline: Baseline, changes: list[Change]) -> Iterator[Suspect]:
    """Yield each benchmark's largest jump between each two commits."""
    grid = baseline.grid
    commits, starts = np.unique(grid.commits, return_index=True)
    repeats = np.split(baseline.values, starts[1:], axis=1)
    levels = np.column_stack([median(one) for one in repeats])
    counts = np.column_stack([np.isfinite(one).sum(1) for one in repeats])
    ranges = np.nan_to_num(np.column_stack([np.fmax.reduce(one, 1) - np.fmin.reduce(one, 1) for one in repeats]))
    earlier, later = adjacent_columns(counts > 0)

    def beside(table: Floats, columns: np.ndarray) -> Floats:
        exists = (columns >= 0) & (columns < len(commits))
        return np.where(exists, np.take_along_axis(table, np.where(exists, columns, 0), 1), np.nan)

    jumps, onward = levels - beside(levels, earlier), beside(levels, later) - levels
    # About as far out as the largest of so many normal values lies.
    sigmas = max(T.apart_sigmas, math.sqrt(2 * math.log(levels.size)))
    error = _noise(baseline, repeats)[:, None] * np.sqrt(1 / counts.clip(1) + 1 / beside(counts, earlier).clip(1))
    modes = _MODE_MARGIN * np.sort(ranges, axis=1)[:, -2:][:, 0]  # the second largest, as one may be an outlier
    is_jump = np.abs(jumps) >= np.maximum(sigmas * error, np.maximum(grid.min_effect, modes)[:, None])

    confirmed = {(one.benchmark, one.commit) for one in changes if one.confirmed}
    backed = {(one.benchmark, one.base_commit, one.commit) for one in changes}
    seen = set()
    for series, after in sorted(np.argwhere(is_jump).tolist(), key=lambda at: -abs(jumps[at[0], at[1]])):
        before, size = earlier[series, after], float(jumps[series, after])
        benchmark, base, head = grid.window.series[series].benchmark, int(commits[before]), int(commits[after])
        if (benchmark, base, head) not in seen:
            seen.add((benchmark, base, head))
            # Among many noisy cells some always jump, so both ends must bear out what only one or two cells show.
            alike = (grid.families == grid.families[series]) & is_jump[:, after] & (jumps[:, after] * size > 0)
            is_stray = alike.sum() < T.smallest_slice and (benchmark, base, head) not in backed
            lone = tuple(
                int(commits[end])
                for end, outward in ((after, onward), (before, jumps))
                if is_stray
                or not abs(ranges[series, end] if counts[series, end] > 1 else outward[series, end]) < abs(size) / 2
            )
            yield Suspect(base, head, size > 0, abs(size), lone, (benchmark, head) in confirmed)


def _noise(baseline: Baseline, repeats: list[Floats]) -> Floats:
    """Each series' noise. Repeats tell it best, since most sparse commits of a busy series differ by real changes."""
    gaps = np.hstack([np.abs(np.diff(one, axis=1)) for one in repeats])
    if not gaps.size:
        return baseline.noise.sigma
    own = MAD_TO_SIGMA * median(gaps) / math.sqrt(2)
    return np.asarray(np.fmin(baseline.noise.sigma, np.fmax(own, group_median(own, baseline.grid.families))))
