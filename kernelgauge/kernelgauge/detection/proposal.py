"""Judges a proposed commit strictly enough to block it.

A comparison allows one false verdict in twenty, and knows nothing of a busy neighbour. That suits a table, but not a
gate. Here a change also needs a second opinion: the detector would show it if the proposal were the branch's next
commit. The detector takes a run that moves most benchmarks for a disturbed one, so a plain shift stands without it.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from itertools import compress
from typing import Literal

import numpy as np

from kernelgauge.detection.comparison import Comparison, compare_with_history
from kernelgauge.detection.detector import detect
from kernelgauge.detection.findings import Analysis
from kernelgauge.detection.grid import families_of
from kernelgauge.detection.neighbours import deviations
from kernelgauge.detection.robust import INLIER_SIGMAS, median
from kernelgauge.detection.scale import Scale
from kernelgauge.detection.window import Flags, Floats, Window

Doubt = Literal["stray", "disturbed", "inherited"]

PLAIN_CELLS = 3  # fewer can stray together
PLAIN_SIGMAS = 9.0  # twice as far out as a stray begins, and as far beyond the scatter of its own samples
PLAIN_SHARE = 0.5  # of a family: when more of it moves, each cell needs no such margin
CONTRARY_SHARE = 0.25  # a busy neighbour moves cells both ways; a plain shift has at most this many against it
FEW_RUNS = 4  # the detector cannot tell a stray from a step on fewer
LARGE = 0.08  # no two cards differ so much. It stands alone on few runs, or where no stray has come near it


@dataclass(frozen=True)
class Review:
    comparison: Comparison
    doubts: list[Doubt | None]  # by series: why its `regressed` or `improved` may not be the proposal's doing


def review_proposal(history: Window, base_commit: int, head: Window, *, look_ahead: bool = True) -> Review:
    """With `look_ahead`, the history's commits after the base are known to lack the proposal."""
    comparison = compare_with_history(history, base_commit, head)
    if not ({"regressed", "improved"}.intersection(comparison.verdicts) or _suspects(head, comparison).any()):
        return Review(comparison, [None] * len(head.series))
    analysis = detect(_appended(history, base_commit, head))
    disturbed = analysis.disturbed[-len(head.commits) :, None]
    calm = (head.usable & ~disturbed).any(0)
    if (repeated := head.usable & disturbed & calm).any():
        head = replace(head, tainted=repeated if head.tainted is None else repeated | head.tainted)
        comparison = compare_with_history(history, base_commit, head)

    verdicts, suspects = np.array(comparison.verdicts, object), _suspects(head, comparison)
    worse, better = verdicts == "regressed", verdicts == "improved"
    neighbours = _neighbours(history, base_commit, comparison, look_ahead)
    levels = np.column_stack([comparison.before, comparison.after, *neighbours])
    scaled = Scale.fit(head.series, levels).apply(levels)
    size, noise = scaled[:, 1] - scaled[:, 0], np.nan_to_num(analysis.noise)
    far, unheard_of = _beyond_doubt(history, head, np.abs(size), noise)
    untried = history.usable[history.commits <= base_commit].sum(0) < FEW_RUNS
    alone = (np.abs(size) >= LARGE) & np.where(untried, worse | better, unheard_of & calm)

    shown, firm = _shown(analysis, base_commit), set[tuple[str, bool]]()
    for is_worse, moved, contrary in ((True, worse, better), (False, better, worse)):
        backed = moved & np.array([(one.benchmark, is_worse) in shown for one in head.series])
        sure = backed | _plain_shift(head, moved, contrary, far) | (alone & (moved | (suspects & is_worse)))
        firm.update((one.benchmark, is_worse) for one in compress(head.series, sure))

    worse |= suspects
    reach = np.maximum(INLIER_SIGMAS * noise, [one.min_effect for one in head.series])
    inherited = worse & (scaled[:, [1]] - scaled[:, 2:] < np.minimum(size / 3, reach)[:, None]).any(1)
    stands = np.array([(one.benchmark, flag) in firm for one, flag in zip(head.series, worse.tolist(), strict=True)])
    doubts = np.select([~(worse | better), inherited, stands, calm], ["", "inherited", "", "stray"], "disturbed")
    verdicts[suspects] = "regressed"
    return Review(replace(comparison, verdicts=verdicts.tolist()), [doubt or None for doubt in doubts.tolist()])


def _suspects(head: Window, comparison: Comparison) -> Flags:
    """Large slowdowns that the comparison leaves open, as it does a lone one wherever strays occur."""
    lower = np.array([one.better == "lower" for one in head.series], bool)
    least = np.where(lower, comparison.low, -comparison.high)
    return np.asarray((np.array(comparison.verdicts, object) == "unknown") & (least >= LARGE))


def _shown(analysis: Analysis, base_commit: int) -> set[tuple[str, bool]]:
    """The benchmarks that the detector sees change at the head, each with whether for the worse."""
    changes = (change for change in analysis.changes if change.commit > base_commit and change.status != "dismissed")
    return {(change.benchmark, cell.worse) for change in changes for cell in change.cells}


def _appended(history: Window, base_commit: int, head: Window) -> Window:
    """The branch as it would be with the head after its base."""
    kept, head = history.commits <= base_commit, replace(head, commits=np.full(len(head.commits), base_commit + 1))
    pairs = {field.name: (getattr(history, field.name), getattr(head, field.name)) for field in fields(Window)}
    arrays = {
        name: np.concatenate([old[kept], new])
        for name, (old, new) in pairs.items()
        if isinstance(old, np.ndarray) and new is not None
    }
    return Window(head.series, truncated=history.truncated, **arrays)


def _neighbours(history: Window, base_commit: int, comparison: Comparison, look_ahead: bool) -> tuple[Floats, Floats]:
    """Each series' own value at its baseline's commit and, if that is not the base, at the first one after the base."""
    commits, usable = history.commits[:, None], history.usable
    ahead = usable & (commits > base_commit) & (comparison.base_commits < base_commit) & look_ahead
    following = np.where(ahead, commits, commits.max()).min(0)
    before, after = usable & (commits == comparison.base_commits), ahead & (commits == following)
    return median(np.where(before, history.values, np.nan).T), median(np.where(after, history.values, np.nan).T)


def _beyond_doubt(history: Window, head: Window, size: Floats, noise: Floats) -> tuple[Flags, Flags]:
    """The changes far beyond the noise and their samples' scatter, and those that also dwarf every earlier stray.

    Without samples, only the second kind counts as far.
    """
    values = np.where(history.usable, history.values, np.nan).T
    off_centre = deviations(Scale.fit(history.series, values).apply(values))[0]
    unheard_of = size >= 2 * np.fmax.reduce(np.abs(off_centre), axis=None, initial=0)
    spread = np.nan if head.spread is None else median(np.where(head.usable, head.spread, np.nan).T)
    far = (size >= PLAIN_SIGMAS * np.fmax(noise, spread)) & (unheard_of | ~np.isnan(spread))
    return far, far & unheard_of


def _plain_shift(head: Window, moved: Flags, contrary: Flags, far: Flags) -> Flags:
    """The series that leave no doubt: several went one way, either far or with most of their family."""
    measured, families = head.usable.any(0), families_of(head.series)
    together = (np.bincount(families, moved) > PLAIN_SHARE * np.bincount(families, measured))[families]
    plain = moved & (together | far)
    enough = plain.sum() >= min(PLAIN_CELLS, measured.sum()) and contrary.sum() <= CONTRARY_SHARE * moved.sum()
    return np.asarray(plain & enough)
