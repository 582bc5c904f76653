"""What else happened when a cell moved, and so whether the commit is to blame."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kernelgauge.detection.baseline import Baseline
from kernelgauge.detection.cards import CARD_LIMIT
from kernelgauge.detection.moves import Moves
from kernelgauge.detection.robust import between
from kernelgauge.detection.window import Flags

WIDE_SHARE = 1 / 3  # of the families moving at once, however little, and at least
WIDE_FAMILIES = 3  # this many, looks more like the machine than like a commit
ROUNDING = 1e-6  # a change of exactly the minimum effect counts


@dataclass(frozen=True)
class Circumstances:
    """All by move."""

    matters: Flags  # it reaches the minimum effect
    upgraded: Flags  # the environment changed with it
    machine: Flags  # it came with another card, or with a move of many others, and the same fingerprint


def circumstances(baseline: Baseline, moves: Moves) -> Circumstances:
    grid, series = baseline.grid, moves.series
    old, new = baseline.environments[series, moves.base], baseline.environments[series, moves.first]
    same_build = ~grid.rebuilt[series, moves.first]
    new_cards = _only_new_cards(baseline, moves) & same_build
    change = np.abs(grid.scale.relative_change(series, moves.before, moves.after))
    matters = ~(change + ROUNDING < np.maximum(np.expm1(grid.min_effect[series]), CARD_LIMIT * new_cards))
    machine = new_cards | (_shared(baseline, moves, matters) & same_build)
    return Circumstances(matters, (old != new) & (old != 0) & (new != 0), machine)


def _only_new_cards(baseline: Baseline, moves: Moves) -> Flags:
    """Whether the new level was only ever seen on cards that never ran before it."""
    cards, runs = baseline.cards, baseline.grid.runs
    _, first_run, card = np.unique(cards, return_index=True, return_inverse=True)
    joined = np.append(np.where(cards == 0, -1, first_run[card]), np.nan).astype(np.float32)
    oldest = np.fmin.reduce(between(joined[runs[moves.series]], moves.first, moves.stop), axis=1)
    return np.asarray(oldest > runs[moves.series, moves.base])


def _shared(baseline: Baseline, moves: Moves, matters: Flags) -> Flags:
    """Whether every other provider of the case, or many families, moved the same way at the same time."""
    grid = baseline.grid
    moment = 2 * moves.first + (moves.size > 0)
    cases, families = grid.cases[moves.series], grid.families[moves.series]
    slot = np.unique(moment * len(grid.cases) + cases, return_inverse=True)[1]
    providers = np.bincount(slot, matters)[slot]
    family_count = grid.families.max() + 1
    moments = np.unique(moment * family_count + families) // family_count
    wide = np.bincount(moments, minlength=2 * len(grid.commits)) >= max(WIDE_FAMILIES, WIDE_SHARE * family_count)
    widely = wide[moment] | baseline.shifted[(moves.size > 0).astype(int), grid.runs[moves.series, moves.first]]
    return np.asarray(widely | ((providers > 1) & (providers == np.bincount(grid.cases)[cases])))
