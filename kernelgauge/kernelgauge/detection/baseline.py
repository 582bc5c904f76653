"""Everything that is learned about a window before any commit is blamed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelgauge.detection.cards import CARD_LIMIT, card_offsets, known_cards, without_offsets
from kernelgauge.detection.disturbances import Witnesses, lean_of
from kernelgauge.detection.environments import translate_guests
from kernelgauge.detection.grid import Grid
from kernelgauge.detection.neighbours import differences
from kernelgauge.detection.noise import Noise, estimate_noise
from kernelgauge.detection.robust import median
from kernelgauge.detection.strays import (
    APART_SIGMAS,
    DOUBTFUL_RATE,
    Strays,
    doubtful_values,
    find_strays,
    settled,
    stray_rates,
)
from kernelgauge.detection.window import Flags, Floats, Ints


@dataclass(frozen=True)
class Baseline:
    grid: Grid
    values: Floats  # [series, time], as if from one card and one environment at a time
    doubt: Floats  # [series, time]: a value's own chance of being a stray, judged by its run and its samples
    lean: Floats  # [time]: how much the strays of a disturbed run favour the worse side
    environments: Ints  # [series, time]: the one that each value stands for
    cards: Ints  # [run]
    offsets: dict[int, Floats]
    disturbed: Flags  # [run]
    shifted: Flags  # [better or worse, run]: levels moved that way in too many families for a commit
    usual_spread: Floats
    noise: Noise
    strays: Strays

    @cached_property
    def may_start(self) -> Flags:
        """[time]: where a level can change, which is with the commit or with the environment."""
        now, before = self.environments[:, 1:], self.environments[:, :-1]
        return np.append(False, (np.diff(self.grid.commits) > 0) | ((now != before) & (now != 0)).any(0))


def learn_baseline(grid: Grid) -> Baseline:
    spread = np.full(len(grid.values), np.nan, np.float32) if grid.spread is None else median(grid.spread)
    noise = estimate_noise(grid.values, grid.min_effect, grid.families, spread)
    cards, witnesses = known_cards(grid), Witnesses(grid)
    off_centre, alone = find_strays(grid.values, noise.sigma, grid.min_effect)
    offsets = card_offsets(grid, cards, noise.sigma, disturbed=witnesses.hear(alone)[1])
    values = without_offsets(grid.values, grid.by_run(cards), offsets)
    values, environments = translate_guests(grid, values, noise.sigma)
    if values is not grid.values:
        noise = estimate_noise(values, grid.min_effect, grid.families, spread)
        off_centre, alone = find_strays(values, noise.sigma, grid.min_effect)

    unaligned = (cards != 0) & ~np.isin(cards, list(offsets))
    alone &= ~(grid.by_run(unaligned) & (np.abs(off_centre) < CARD_LIMIT))
    shares, disturbed = witnesses.hear(alone)
    in_disturbed = grid.by_run(disturbed)
    doubtful = (in_disturbed | doubtful_values(grid, off_centre, alone, spread)) & ~grid.rebuilt
    strays = stray_rates(off_centre, settled(alone & ~doubtful, values), grid.families, grid.methods)
    doubt = np.where(doubtful, DOUBTFUL_RATE, grid.by_run(np.minimum(shares, DOUBTFUL_RATE / 2).astype(np.float32)))

    shift = differences(values - off_centre)
    far = np.maximum(APART_SIGMAS * noise.sigma, grid.min_effect)[:, None]
    shifted = np.array([witnesses.hear(side)[1] for side in (shift < -far, shift > far)])
    lean = lean_of(off_centre, alone & in_disturbed)
    return Baseline(grid, values, doubt, lean, environments, cards, offsets, disturbed, shifted, spread, noise, strays)
