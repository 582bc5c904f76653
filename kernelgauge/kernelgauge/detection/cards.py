"""Cards of one model differ by a steady offset, another for each series. This removes it."""

from __future__ import annotations

import numpy as np

from kernelgauge.detection.contrasts import Contrast, beside, contrast
from kernelgauge.detection.grid import Grid
from kernelgauge.detection.neighbours import adjacent_columns
from kernelgauge.detection.window import Flags, Floats, Ints

CARD_SIGMA = 0.015  # between two healthy cards; H100s and H200s were seen to differ by up to 2.3%
CARD_LIMIT = 0.04  # more than this is a change, until switching back and forth proves it to be the card
OFFSET_RUNS = 3  # a card that looks disturbed this often, and mostly, is just different

_SPOILED = np.iinfo(np.int64).min  # in place of a disturbed run's card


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
            differences[upgraded & (has_better | (np.abs(differences) > CARD_LIMIT))] = np.nan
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
    return np.asarray(disturbed & ~((times >= OFFSET_RUNS) & (2 * times > np.bincount(card)))[card])


def _believable(found: Contrast) -> Floats:
    plausible = np.abs(found.size) <= CARD_LIMIT + 2 * found.error
    shrunk = found.size * CARD_SIGMA**2 / (CARD_SIGMA**2 + found.error**2)
    return np.where(found.steady, found.size, np.where(plausible, shrunk, 0)).astype(np.float32)
