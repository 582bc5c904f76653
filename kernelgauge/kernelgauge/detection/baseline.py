"""Everything that is learned about a window before any commit is blamed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelgauge.detection.arrays import differences, median
from kernelgauge.detection.cards import card_offsets, known_cards, without_offsets
from kernelgauge.detection.grid import Grid, build_grid
from kernelgauge.detection.noise import (
    Noise,
    Outliers,
    doubtful_values,
    estimate_noise,
    find_outliers,
    outlier_rates,
    settled,
)
from kernelgauge.detection.thresholds import T
from kernelgauge.detection.window import Flags, Floats, Ints, Window


@dataclass(frozen=True)
class Baseline:
    grid: Grid
    values: Floats  # [series, time], as if from the average card
    doubt: Floats  # [series, time]: a value's own chance of being an outlier, judged by its run and its samples
    lean: Floats  # [time]: how much the outliers of a disturbed run favour the worse side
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
        news = (np.diff(self.grid.commits) > 0) | ((now != before) & (now != 0) & (before != 0)).any(0)
        return np.append(0, np.where(news, 0, np.log(T.same_commit_odds))).astype(np.float32)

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
    lean = lean_of(off_centre, alone & in_disturbed)
    return Baseline(
        grid,
        values,
        doubt,
        lean,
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


def lean_of(off_centre: Floats, outliers: Flags) -> Floats:
    """[time], from -1 to 1: how much a column's `outliers` favour the worse side. One cause mostly pushes one way."""
    worse, better = ((outliers & side).sum(0) for side in (off_centre > 0, off_centre < 0))
    return np.asarray((worse - better) / (np.maximum(worse, better) + T.lean_doubt), np.float32)
