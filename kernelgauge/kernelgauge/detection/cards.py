"""Estimates and removes the steady offset by which cards of one model differ, which is another for each series."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelgauge.detection.arrays import (
    MAD_TO_SIGMA,
    Flags,
    Floats,
    Ints,
    adjacent_columns,
    median,
    middle_pair,
    places,
)
from kernelgauge.detection.thresholds import T
from kernelgauge.detection.window import Grid

_SPOILED = np.iinfo(np.int64).min  # in place of a disturbed run's card
MEDIAN_VARIANCE = 2.0  # of a median over that of a mean (1.57), and more because the differences overlap


def known_cards(grid: Grid) -> Ints:
    """[run]. In a pool that lends another card for nearly every run, all count as unknown: their offsets are noise."""
    cards = grid.window.cards
    if cards is None or len(np.unique(cards)) > max(3, len(cards) / 2):
        return np.zeros(len(grid.window.commits), int)
    return cards


def card_offsets(grid: Grid, cards: Ints, sigma: Floats, disturbed: Flags) -> dict[int, Floats]:
    """[series] for each card with two undisturbed runs or more, from the average card.

    Each card is set against the runs just before and after its own, first on the cards that came before it and then
    on all. The cost is that of a few passes over the grid, however many cards there are.
    """
    cards = np.where(_spoiled(cards, disturbed), _SPOILED, cards)
    names, first, counts = np.unique(cards, return_index=True, return_counts=True)
    pool = [
        int(names[index]) for index in np.argsort(first) if counts[index] >= 2 and names[index] not in (0, _SPOILED)
    ]
    offsets = {card: np.zeros(len(grid.values), np.float32) for card in pool}
    if len(pool) < 2:
        return offsets
    labels = grid.by_run(cards)
    environments = grid.window.environments
    environments = None if environments is None or np.ptp(environments) == 0 else grid.by_run(environments)
    adjacent = adjacent_columns((grid.runs >= 0) & (labels != _SPOILED))
    aligned = np.where(labels == pool[0], grid.values, np.nan)
    for card in pool[1:] * (1 if len(pool) == 2 else 2):
        columns = np.flatnonzero((labels == card).any(0))
        if not len(columns):
            continue
        own = labels[:, columns] == card
        values = np.where(own, grid.values[:, columns], np.nan)
        aligned[:, columns] = np.where(own, np.nan, aligned[:, columns])
        differences = np.tile(values, 2) - beside(aligned, adjacent, columns, np.nan)
        if environments is not None:
            upgraded = np.tile(environments[:, columns], 2) != beside(environments, adjacent, columns, 0)
            has_better = (np.isfinite(differences) & ~upgraded).any(1, keepdims=True)
            differences[upgraded & (has_better | (np.abs(differences) > T.card_limit))] = np.nan
        offsets[card] = _believable(contrast(differences, sigma))
        aligned[:, columns] = np.where(own, values - offsets[card][:, None], aligned[:, columns])
    average = np.average(list(offsets.values()), axis=0, weights=[(cards == card).sum() for card in pool])
    return {card: (offset - average).astype(np.float32) for card, offset in offsets.items()}


def without_offsets(values: Floats, labels: Ints, offsets: dict[int, Floats]) -> Floats:
    """`labels` gives the card of each of `values`, which is [series, time]."""
    if len(offsets) < 2:
        return values
    result = values.copy()
    for card, offset in offsets.items():
        np.subtract(result, offset[:, None], out=result, where=labels == card)
    return result


def _spoiled(cards: Ints, disturbed: Flags) -> Flags:
    card = np.unique(cards, return_inverse=True)[1]
    times = np.bincount(card, disturbed)
    return np.asarray(disturbed & ~((times >= T.offset_runs) & (2 * times > np.bincount(card)))[card])


def _believable(found: Contrast) -> Floats:
    plausible = np.abs(found.size) <= T.card_limit + 2 * found.error
    shrunk = found.size * T.card_sigma**2 / (T.card_sigma**2 + found.error**2)
    return np.where(found.steady, found.size, np.where(plausible, shrunk, 0)).astype(np.float32)


@dataclass(frozen=True)
class Contrast:
    """All by series."""

    size: Floats  # NaN without a difference
    error: Floats
    count: Ints
    steady: Flags  # nearly all differences are close to `size`, so it is no accident of a few outliers


def beside(array: NDArray[Any], adjacent: tuple[Ints, Ints], columns: Ints, missing: float) -> NDArray[Any]:
    """For `columns`, what `array` holds at the previous measurement and, in as many more columns, at the next."""
    at = np.hstack([side[:, columns] for side in adjacent])
    # Most series agree on these columns, and taking whole columns is several times faster.
    usual = np.clip(np.append(columns - 1, columns + 1), 0, array.shape[1] - 1).astype(at.dtype)
    result = array[:, usual]
    rows, odd = places(at != usual)
    result[rows, odd] = np.where(at[rows, odd] >= 0, array[rows, at[rows, odd]], missing)
    return result


def contrast(differences: Floats, sigma: Floats) -> Contrast:
    """The median of each series' differences; of two middle ones, the nearer to zero."""
    count = np.isfinite(differences).sum(1)
    size = np.clip(0, *middle_pair(differences))
    distance = np.abs(differences - size[:, None])
    scatter = np.where(count >= T.steady_from, MAD_TO_SIGMA * median(distance), 2**0.5 * sigma)
    error = scatter * np.sqrt(np.minimum(MEDIAN_VARIANCE, count) / np.maximum(count, 1))
    close = (distance < np.abs(size)[:, None] / 2).sum(1)
    return Contrast(size, error, count, (close >= T.steady_from) & (close >= T.steady_share * count))
