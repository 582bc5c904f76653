"""Decides whether each series of some head runs differs from what its history expects.

Each gets a t-test against its noise between runs, and no more certainty than its rate of outliers allows. The
Benjamini-Hochberg rule (1995) picks those that moved, so that a large suite makes no more false verdicts than a small
one. That rule knows nothing of a busy neighbour, so a move must also be corroborated: the detector would show it if
the head were the next commit, or several series shifted together, or the adjacent commits on its branch have it too.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from kernelgauge.detection.arrays import (
    Flags,
    Floats,
    Ints,
    between,
    concatenate,
    deviations,
    latest_column,
    median,
    pick,
    places,
    select,
)
from kernelgauge.detection.baseline import Baseline, Noise, estimate_noise, find_outliers, learn_baseline, settled
from kernelgauge.detection.detector import ROUNDING, Change, detect
from kernelgauge.detection.distributions import t_p_value
from kernelgauge.detection.steps import find_steps, trusted_level
from kernelgauge.detection.thresholds import T
from kernelgauge.detection.tracks import series_tracks
from kernelgauge.detection.window import Grid, Scale, Window

_QUARTILE_TO_SIGMA = 3.14  # the lower quartile of a normal's distance from its mean is 0.319 sigma
_ASSUMED_DOF = 10.0  # where nothing tells the noise


class Neighbours(NamedTuple):
    """[series]: the head's nearest other values on its own branch, or NaN."""

    before: Floats
    after: Floats


@dataclass(frozen=True)
class Differences:
    """All by series, with NaN for what a side lacks."""

    base: Floats  # as measured in the run `base_row` and its repeats
    head: Floats
    expected: Floats  # history's level at the base, on the head's card
    change: Floats
    expected_change: Floats
    low: Floats  # a 95% interval for `change`
    high: Floats
    base_row: Ints  # -1 without a baseline
    same: Flags
    worse: Flags  # it looks so, on whatever evidence
    better: Flags
    corroborated: Flags  # other evidence agrees with the test
    disturbed: Flags  # only runs that the machine moved have measured it. Read it only where uncorroborated
    # What the first measured commit after the base has:
    later_as_base: Flags
    later_as_head: Flags


class _Base(NamedTuple):
    measured: Floats
    repeats: Ints
    expected: Floats  # from the average card
    runs: Ints  # that it rests on
    row: Ints
    outlier: Flags  # later runs have shown the base's one value to be so


def find_differences(
    history: Window, base: int, head: Window, neighbours: Neighbours | None = None, *, other_model: bool = False
) -> Differences:
    """`base` is a commit of `history`, which may go on after it. The windows share their series and numbers."""
    if not history.usable.any():
        nothing, never = np.full(len(head.series), np.nan), np.zeros(len(head.series), bool)
        numbers = (nothing, _median_of(head, head.usable), nothing, nothing, nothing, nothing, nothing)
        return Differences(*numbers, never - 1, never, never, never, never, never, never, never)
    baseline = learn_baseline(history)
    old = _base_of(baseline, base)
    found, test = _test(baseline, old, base, head, other_model)
    if other_model or not (found.worse | found.better).any():
        return replace(found, corroborated=test.moved)
    agreed = test.is_beside(neighbours)
    # What follows takes half of the time. It may set a disturbed repeat aside, but never overrules the neighbours.
    if len(head.commits) == 1 and agreed[found.worse | found.better].all():
        return replace(found, corroborated=agreed)

    earlier = history.rows(history.commits <= base)
    shown_outliers = (np.arange(len(earlier.commits))[:, None] == old.row) & old.outlier
    earlier = replace(earlier, tainted=~earlier.usable | shown_outliers)
    appended = learn_baseline(earlier.followed_by(replace(head, commits=np.full(len(head.commits), base + 1))))
    # In a handful of series, one commit can well move most.
    disturbed = appended.disturbed[-len(head.commits) :, None] & (head.has_value.sum() >= T.crowd)
    undisturbed = np.asarray((head.usable & ~disturbed).any(0))
    if (repeated := head.usable & disturbed & undisturbed).any():
        head = replace(head, tainted=~head.usable | repeated)
        found, test = _test(baseline, old, base, head, other_model)
        agreed = test.is_beside(neighbours)
    undecided = ~agreed
    if neighbours:
        rebuilt = appended.grid.rebuilt[:, appended.grid.commits > base].any(1)
        undecided &= ~(test.is_at_base(neighbours.after) & (head.usable.sum(0) == 1) & ~rebuilt)  # it came back
    corroborated = _find_corroborated(found, test, earlier, head, appended, base, undisturbed, undecided)
    return replace(found, corroborated=agreed | corroborated, disturbed=~undisturbed)


def _median_of(window: Window, chosen: Flags, values: Floats | None = None) -> Floats:
    """[series], over the chosen runs."""
    table = np.where(chosen, window.values if values is None else values, np.nan).T
    return median(np.column_stack([table, np.full(len(table), np.nan)]))


def _base_of(baseline: Baseline, commit: int) -> _Base:
    """The level of the last few runs up to `commit`, since the series' last step.

    If the commit's own runs disagree with that they stand alone, unless they are known to be outliers.
    """
    grid, values, sigma, history = baseline.grid, baseline.values, baseline.noise.sigma, baseline.grid.window
    measured = np.isfinite(values) & (grid.commits <= commit)
    last = latest_column(measured)[:, -1].astype(int)
    steps = find_steps(series_tracks(baseline), baseline.start_prior)
    start = np.zeros_like(last)
    np.maximum.at(start, steps.track, np.where(steps.column <= last[steps.track], steps.column, 0))
    is_recent = np.cumsum(measured[:, ::-1], axis=1)[:, ::-1] <= T.recent_runs
    doubtful = baseline.doubt >= T.doubtful_rate
    usual, usual_runs = trusted_level(np.where(is_recent, between(values, start, last + 1), np.nan), doubtful, sigma)

    own_start = np.maximum(np.searchsorted(grid.commits, grid.commits[last]), start)
    repeats = between(values, own_start, last + 1)
    repeats[baseline.environments != pick(baseline.environments, last)[:, None]] = np.nan
    own, own_runs = trusted_level(repeats, doubtful, sigma)
    agrees, lone = np.abs(own - usual) <= T.inlier_sigmas * sigma, (own_runs == 1) & ~pick(grid.rebuilt, last)
    outlier = lone & ~agrees
    odd = np.flatnonzero(outlier)
    alone = find_outliers(values[odd], sigma[odd], grid.min_effect[odd])[1]
    outlier[odd] = pick(settled(alone, values[odd]), last[odd])
    pooled = (agrees | outlier | (pick(doubtful, last) & lone)) & (usual_runs >= 2) & baseline.noise.from_runs

    row, chosen = np.where(last >= 0, pick(grid.runs, last), -1), np.zeros(history.values.shape, bool)
    series, time = places(np.isfinite(repeats))
    chosen[grid.runs[series, time], series] = True
    level = grid.scale.restore(np.arange(len(values)), np.where(pooled, usual, own))
    runs = np.where(pooled, usual_runs, own_runs)
    return _Base(_median_of(history, chosen), chosen.sum(0), level, runs, row, outlier & pooled)


class _Test(NamedTuple):
    scale: Scale
    before: Floats  # the expected level, scaled
    after: Floats
    reach: Floats  # within this of a level, a value is at it
    moved: Flags

    def is_at_head(self, values: Floats) -> Flags:
        """Whether each value is at the head's level or beyond it."""
        return np.asarray(self._progress(values) > np.abs(self.after - self.before) - self.reach)

    def is_at_base(self, values: Floats) -> Flags:
        return np.asarray(self._progress(values) < self.reach)

    def is_beside(self, neighbours: Neighbours | None) -> Flags:
        """Whether each series moved, and a neighbour of the head has that move too."""
        return np.asarray(self.moved & np.any([self.is_at_head(side) for side in neighbours or ()], axis=0))

    def _progress(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):  # the scale was not fitted to these
            return (self.scale.apply(values[:, None])[:, 0] - self.before) * np.sign(self.after - self.before)


def _test(baseline: Baseline, old: _Base, base: int, head: Window, other_model: bool) -> tuple[Differences, _Test]:
    history, everyone, runs = baseline.grid.window, np.arange(len(head.series)), head.usable.sum(0)
    cards = np.zeros(len(head.commits), int) if head.cards is None else head.cards
    factors = baseline.card_factors(everyone, cards[:, None])
    new = _median_of(head, head.usable)
    expected = old.expected * np.where(runs > 0, _median_of(head, head.usable, factors), 1)
    values = np.column_stack([old.measured, new, expected, np.where(head.usable, head.values, np.nan).T])
    scale = Scale.fit(head.series, values)
    measured, after, before, *repeats = scale.apply(values).T
    size, change = after - before, scale.relative_change(everyone, before, after)

    spread = np.nan if head.spread is None else _median_of(head, head.usable, head.spread)
    own = _own_noise(baseline.grid, np.column_stack([measured, *repeats]), np.fmax(baseline.usual_spread, spread), size)
    noise = select(concatenate([own, baseline.noise]), everyone + baseline.noise.from_runs * len(everyone))
    as_outlier = np.where(size > 0, baseline.outliers.worse, baseline.outliers.better) ** np.maximum(runs, 1)
    weight, measured_weight = (np.sqrt(1 / np.maximum(n, 1) + 1 / np.maximum(runs, 1)) for n in (old.runs, old.repeats))
    chance = np.maximum(t_p_value(size / (noise.sigma * weight), noise.dof), as_outlier * baseline.noise.from_runs)

    min_effect = np.array([one.min_effect for one in head.series], float)
    small = (np.abs(change) + ROUNDING < min_effect) | (size == 0)
    known_cards = {*(baseline.offsets or baseline.cards.tolist()), 0}
    comparable = other_model or known_cards == {0} or set(cards.tolist()) <= known_cards
    moved = _discoveries(chance) & ~small & (comparable | ~(np.abs(change) + ROUNDING < T.card_limit))
    margin = np.where(np.isnan(noise.measured), np.nan, noise.margin)
    reach = np.minimum(np.abs(size) / 3, np.maximum(T.inlier_sigmas * noise.sigma, min_effect))
    test = _Test(scale, before, after, reach, moved)
    # The base's own run may have brought a change that history cannot yet tell from a disturbance.
    as_base = test.is_at_head(old.measured) & ~old.outlier & ~small
    same = small | as_base | (~moved & (np.abs(size) <= margin * weight) & (margin * weight <= T.same_margin))
    # Where outliers occur a lone value never passes the test, however large.
    worse = ~same & (size > 0) & (moved | (size - margin * weight >= np.log1p(T.large)))

    later = history.usable & (history.commits > base)[:, None]
    following = _median_of(history, later & (history.commits[:, None] == history.commits[later.argmax(0)]))
    measured_change = scale.relative_change(everyone, measured, after)
    return Differences(
        old.measured,
        new,
        np.where(as_base, old.measured, expected),
        measured_change,
        np.where(as_base, measured_change, change),
        *scale.interval(everyone, measured, after, margin * measured_weight),
        old.row,
        same,
        worse,
        ~same & (size < 0) & moved,
        np.zeros_like(same),
        np.zeros_like(same),
        test.is_at_base(following),
        test.is_at_head(following),
    ), test._replace(moved=moved & ~same)


def _own_noise(grid: Grid, values: Floats, spread: Floats, size: Floats) -> Noise:
    """What the two sides alone tell: their repeats, their samples, and how far most series moved."""
    exact = np.array([one.metric.endswith("memory") for one in grid.window.series]) & np.isnan(spread)
    noise = estimate_noise(values, grid.min_effect, grid.families, np.where(exact, 0, spread))
    sizes = size[np.isfinite(size) & ~exact]
    if len(sizes) >= T.crowd:
        distance = np.quantile(np.abs(sizes - np.sort(sizes)[len(sizes) // 2]), 0.25)
        crowd = np.where(exact, 0, min(_QUARTILE_TO_SIGMA * distance / 2**0.5, T.unknown_noise))
        measured, sigma = np.maximum(noise.measured, crowd), np.maximum(noise.sigma, crowd)
        noise = Noise(measured, sigma, noise.from_runs, noise.dof + T.prior_dof)
    return replace(noise, dof=np.where(np.isnan(noise.measured), _ASSUMED_DOF, noise.dof))


def _discoveries(chance: Floats) -> Flags:
    """The Benjamini-Hochberg rule."""
    ordered = np.sort(chance[np.isfinite(chance)])
    passing = ordered[ordered <= T.false_share * np.arange(1, len(ordered) + 1) / max(len(ordered), 1)]
    return np.asarray(chance <= passing.max(initial=-1))


def _find_corroborated(
    found: Differences,
    test: _Test,
    earlier: Window,
    head: Window,
    appended: Baseline,
    base: int,
    undisturbed: Flags,
    undecided: Flags,
) -> Flags:
    """Which `undecided` moves other evidence supports. One series counts for all in its benchmark that moved alike."""
    size, benchmarks = np.abs(test.after - test.before), appended.grid.benchmarks
    values = np.where(earlier.usable, earlier.values, np.nan).T
    off_centre = deviations(Scale.fit(head.series, values).apply(values))[0]
    unheard_of = size >= 2 * np.fmax.reduce(np.abs(off_centre), axis=None, initial=0)
    spread = np.nan if head.spread is None else _median_of(head, head.usable, head.spread)
    # Without samples, only a change that dwarfs every earlier outlier is far.
    far = size >= T.shift_sigmas * np.fmax(np.nan_to_num(appended.noise.measured), spread)
    far &= unheard_of | ~np.isnan(spread)
    alone = (size >= T.large) & np.where(earlier.usable.sum(0) < T.few_runs, test.moved, far & unheard_of & undisturbed)

    @cache  # the dearest part of a comparison, which a plain shift does not need
    def detected() -> list[Change]:
        return [change for change in detect(appended) if change.commit > base]

    corroborated = np.zeros(len(size), bool)
    for worse, own, contrary in ((True, found.worse, found.better), (False, found.better, found.worse)):
        moved = own & test.moved
        plain = _plain_shift(head, appended.grid.families, moved, contrary & test.moved, far)
        sure = set(benchmarks[plain | (alone & own)].tolist())
        if doubted := (set(benchmarks[moved].tolist()) - sure) & set(benchmarks[own & undecided].tolist()):
            sure |= doubted & {benchmarks[change.cells[0].series] for change in detected() if change.worse == worse}
        corroborated |= own & undecided & np.isin(benchmarks, list(sure))
    return corroborated


def _plain_shift(head: Window, families: Ints, moved: Flags, contrary: Flags, far: Flags) -> Flags:
    """Several series went one way, far or with most of their family. The detector takes that for a disturbed run."""
    measured = head.has_value
    together = (np.bincount(families, moved) > T.shift_share * np.bincount(families, measured))[families]
    plain = moved & (together | far)
    enough = plain.sum() >= min(T.shift_cells, measured.sum()) and contrary.sum() <= T.contrary_share * moved.sum()
    return np.asarray(plain & enough)
