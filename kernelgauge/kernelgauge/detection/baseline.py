"""What a window shows of the machine: how much each series moves by chance, its outliers, and the disturbed runs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelgauge.detection.arrays import (
    MAD_TO_SIGMA,
    Flags,
    Floats,
    Ints,
    deviations,
    differences,
    group_median,
    median,
    middle_pair,
    places,
)
from kernelgauge.detection.cards import card_offsets, known_cards, without_offsets
from kernelgauge.detection.distributions import t_quantile
from kernelgauge.detection.thresholds import T
from kernelgauge.detection.window import Grid, Window, build_grid

SMALLEST_NOISE = 1e-5  # above float32's rounding, for a minimum effect of zero
TRIMMED_SIGMA = 0.975  # what trimming leaves of a normal's standard deviation, at an estimated limit
DOF_PER_DIFFERENCE = 0.6  # neighbouring differences share a value


@dataclass(frozen=True)
class Baseline:
    """Everything that is learned about a window before any commit is blamed."""

    grid: Grid
    values: Floats  # [series, time], as if from the average card
    doubt: Floats  # [series, time]: a value's own chance of being an outlier, judged by its run and its samples
    skew: Floats  # [time]: how much the outliers of a disturbed run favour the worse side
    environments: Ints  # [series, time]
    cards: Ints  # [run]
    offsets: dict[int, Floats]
    disturbed: Flags  # [run]
    shifted: Flags  # [better or worse, run]: levels moved that way in too many families for a commit
    families_in_run: Ints  # [run]
    usual_spread: Floats
    noise: Noise
    outliers: Outliers

    @cached_property
    def start_prior(self) -> Floats:
        """[time]: the log-odds that a level changes there, against those at a new commit."""
        now, before = self.environments[:, 1:], self.environments[:, :-1]
        may_change = (np.diff(self.grid.commits) > 0) | ((now != before) & (now != 0) & (before != 0)).any(0)
        return np.append(0, np.where(may_change, 0, np.log(T.same_commit_odds))).astype(np.float32)

    def card_factors(self, series: Ints, cards: Ints) -> Floats:
        """What turns a value from the average card into one from the given card. The arrays are broadcast."""
        shift, scale = np.zeros(np.broadcast(series, cards).shape, np.float32), self.grid.scale
        for card, offset in self.offsets.items() if len(self.offsets) > 1 else ():
            shift = np.where(cards == card, (offset * scale.sign * scale.positive)[series], shift)
        return np.exp(shift)

    def as_if_on(self, series: Ints, cards: Ints) -> Floats:
        """[series, run]: the window's untainted values, as if each series always ran on its given card."""
        window = self.grid.window
        values = np.where(window.usable[:, series], window.values[:, series], np.nan).T
        if len(self.offsets) < 2:
            return values
        return values * self.card_factors(series, cards)[:, None] / self.card_factors(series[:, None], self.cards)


def learn_baseline(window: Window) -> Baseline:
    grid = build_grid(window)
    spread = np.full(len(grid.values), np.nan, np.float32) if grid.spread is None else median(grid.spread)
    noise = estimate_noise(grid.values, grid.min_effect, grid.families, spread)
    cards, controls = known_cards(grid), Controls(grid)
    off_centre, alone = find_outliers(grid.values, noise.sigma, grid.min_effect)
    offsets = card_offsets(grid, cards, noise.sigma, disturbed=controls.moved(alone)[1])
    values = without_offsets(grid.values, grid.by_run(cards), offsets)
    environments = grid.by_run(np.zeros_like(cards, np.int16) if window.environments is None else window.environments)
    if values is not grid.values:
        noise = estimate_noise(values, grid.min_effect, grid.families, spread)
        off_centre, alone = find_outliers(values, noise.sigma, grid.min_effect)

    unaligned = (cards != 0) & ~np.isin(cards, list(offsets))
    alone &= ~(grid.by_run(unaligned) & (np.abs(off_centre) < T.card_limit))
    shares, disturbed = controls.moved(alone)
    in_disturbed = grid.by_run(disturbed)
    doubtful = (in_disturbed | doubtful_values(grid, off_centre, alone, spread)) & ~grid.rebuilt
    outliers = outlier_rates(off_centre, settled(alone & ~doubtful, values), grid.families, grid.methods)
    doubt = np.where(doubtful, T.doubtful_rate, grid.by_run(np.minimum(shares, T.doubtful_rate / 2).astype(np.float32)))

    shift = differences(values - off_centre)
    far = np.maximum(T.apart_sigmas * noise.sigma, grid.min_effect)[:, None]
    shifted = np.array([controls.moved(side)[1] for side in (shift < -far, shift > far)])
    skew = skew_of(off_centre, alone & in_disturbed)
    return Baseline(
        grid,
        values,
        doubt,
        skew,
        environments,
        cards,
        offsets,
        disturbed,
        shifted,
        controls.families,
        spread,
        noise,
        outliers,
    )


class Controls:
    """The values whose code is not known to have changed.

    A commit moves a few families, and a busy neighbour or a slow host some cells of most.
    """

    def __init__(self, grid: Grid) -> None:
        family_count = grid.families.max() + 1
        self._shape = len(grid.window.commits) + 1, family_count
        self._slots = np.where(grid.rebuilt, 0, grid.runs + 1) * family_count + grid.families[:, None]
        self._counts = self._count(np.ones(grid.runs.shape, bool))
        self.families: Ints = (self._counts > 0).sum(1)  # [run]

    def moved(self, moved: Flags) -> tuple[Floats, Flags]:
        """By run: the share of the controls that `moved` marks, and whether that is too many for a commit."""
        counts = self._counts
        shares = np.sort(np.where(counts > 0, self._count(moved) / np.maximum(counts, 1), np.inf), axis=1)
        present = (counts > 0).sum(1)
        heard = present - np.maximum(T.changed_families, (T.changed_share * present).astype(int))
        share = np.where(np.arange(shares.shape[1]) < heard[:, None], shares, 0).sum(1) / np.maximum(heard, 1)
        return share, share > max(T.disturbed_share, T.disturbed_times * np.sort(share)[(len(share) - 1) * 3 // 4])

    def _count(self, marked: Flags) -> Floats:
        counts = np.bincount(self._slots[marked], minlength=self._shape[0] * self._shape[1])
        return counts.reshape(self._shape)[1:].astype(float)


def skew_of(off_centre: Floats, outliers: Flags) -> Floats:
    """[time], from -1 to 1: how much a column's `outliers` favour the worse side. One cause mostly pushes one way."""
    worse, better = ((outliers & side).sum(0) for side in (off_centre > 0, off_centre < 0))
    return np.asarray((worse - better) / (np.maximum(worse, better) + T.skew_doubt), np.float32)


@dataclass(frozen=True)
class Noise:
    """How much each series moves between runs when nothing has changed."""

    measured: Floats  # the standard deviation; NaN with nothing to go on
    sigma: Floats  # what the tests use: never NaN, and never far below the minimum effect
    from_runs: Flags  # whether it rests on several runs, and not on samples or the family alone
    dof: Floats  # how well it is known, as the degrees of freedom of Student's t

    @property
    def margin(self) -> Floats:
        """Half the 95% interval of a single value."""
        return t_quantile(self.dof) * np.where(np.isnan(self.measured), self.sigma, self.measured)


def estimate_noise(values: Floats, min_effect: Floats, families: Ints, spread: Floats) -> Noise:
    """From successive differences, which a step touches only once. `spread` is each series' usual one, or NaN.

    A short history can look quiet by luck, so the estimate is raised, never lowered, towards the samples' spread and
    the family's median. Their pull fades as the history grows.
    """
    floor = np.maximum(T.floor_share * min_effect, SMALLEST_NOISE)
    jumps = np.abs(differences(values)) * np.float32(0.5**0.5)
    own = MAD_TO_SIGMA * middle_pair(jumps)[0]
    squares = np.square(jumps)
    for _ in range(2):
        kept = jumps <= T.trim_sigmas * np.maximum(own, floor)[:, None]
        count = kept.sum(1)
        own = np.sqrt(np.where(kept, squares, 0).sum(1) / np.maximum(count, 1)).astype(np.float32) / TRIMMED_SIGMA
    # A lone difference may be the very change that is to be judged.
    known = np.isfinite(jumps).sum(1) >= 2
    own = np.where(known, own, np.nan)
    own_dof = np.where(known, DOF_PER_DIFFERENCE * count, 0)

    family = np.where(np.bincount(families)[families] >= T.smallest_family, group_median(own, families), np.nan)
    hint = np.fmax(spread, family)
    hint_dof = T.prior_dof * np.isfinite(spread) + np.minimum(T.prior_dof, 2 * own_dof) * np.isfinite(family)
    pull = hint_dof / np.maximum(hint_dof + own_dof, 1)
    excess = np.fmax(np.square(hint, dtype=float) - np.square(own), 0)
    measured = np.where(known, np.sqrt(np.square(own) + np.square(pull) * excess), hint)
    sigma = np.maximum(np.where(np.isnan(measured), T.unknown_noise, measured), floor)
    # A floor far above what was measured is a safe bound, however roughly that is known.
    headroom = np.where(np.isnan(measured), 1, sigma / np.fmax(measured, sigma / T.most_headroom))
    dof = (own_dof + hint_dof + 1) * headroom
    return Noise(measured, sigma.astype(np.float32), known, dof.astype(np.float32))


@dataclass(frozen=True)
class Outliers:
    """The chance that a value is an outlier, in each direction, and its usual size. All by series."""

    worse: Floats
    better: Floats
    width: Floats
    seen: Flags  # whether the family has had any


def find_outliers(values: Floats, sigma: Floats, min_effect: Floats) -> tuple[Floats, Flags]:
    """Each value's distance from its local median, and whether it stands alone, as the first run of a step does too."""
    off_centre, apart = deviations(values)
    far = np.abs(off_centre) > np.maximum(T.outlier_sigmas * sigma, min_effect)[:, None]
    return off_centre, far & (apart > T.apart_sigmas * sigma[:, None])


def doubtful_values(grid: Grid, off_centre: Floats, alone: Flags, usual_spread: Floats) -> Flags:
    """[series, time]. Values with scattered samples, and those that jumped together with every other provider's."""
    doubtful = np.zeros(alone.shape, bool)
    if grid.spread is not None:
        doubtful = grid.spread > np.maximum(T.scattered_times * usual_spread, grid.min_effect)[:, None]
    series, time = places(alone & ~grid.rebuilt)
    slots = (grid.cases[series] * alone.shape[1] + time) * 2 + (off_centre[series, time] > 0)
    _, slot, together = np.unique(slots, return_inverse=True, return_counts=True)
    shared = (together[slot] > 1) & (together[slot] == np.bincount(grid.cases)[grid.cases[series]])
    doubtful[series[shared], time[shared]] = True
    return doubtful


def outlier_rates(off_centre: Floats, counted: Flags, families: Ints, pools: Ints) -> Outliers:
    """Learn from the `counted` outliers. A series has its pool's rate, or its own if it has them again and again.

    A pool counts a family once a run, as an alert would.
    """
    runs = np.isfinite(off_centre).sum(1)
    exposure = np.bincount(pools, runs) + T.prior_runs * np.maximum(np.bincount(pools), T.smallest_suite)
    series, time = places(counted)
    sizes = off_centre[series, time]
    burst = (time * (families.max(initial=0) + 1) + families[series]) * len(exposure) + pools[series]

    def rate(side: Flags) -> Floats:
        own = np.bincount(series[side], minlength=len(runs))
        bursts = np.unique(burst[side]) % len(exposure)
        pooled = (np.bincount(bursts, minlength=len(exposure)) + T.prior_outliers) / exposure
        return np.asarray(np.maximum(pooled[pools], (own - 1) / (runs + 1)), np.float32)

    prior = np.repeat(np.arange(len(exposure)), 2)
    widths = group_median(np.append(np.full(len(prior), T.prior_width), np.abs(sizes)), np.append(prior, pools[series]))
    return Outliers(
        rate(sizes > 0), rate(sizes < 0), widths[2 * pools].astype(np.float32), np.isin(families, families[series])
    )


def settled(alone: Flags, values: Floats) -> Flags:
    """Without each series' newest value, which may yet turn out to be a step."""
    result = alone.copy()
    result[np.arange(len(values)), -1 - np.isfinite(values)[:, ::-1].argmax(1)] = False
    return result
