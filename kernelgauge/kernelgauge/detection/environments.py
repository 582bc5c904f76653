"""Makes a pool that is upgraded card by card read as one upgrade.

One environment reigns at a time. A run in another one is a guest, and is translated into the reigning one.
"""

from __future__ import annotations

import numpy as np

from kernelgauge.detection.contrasts import beside, contrast
from kernelgauge.detection.grid import Grid
from kernelgauge.detection.neighbours import adjacent_columns
from kernelgauge.detection.window import Floats, Ints

ABSENCE_COMMITS = 12  # measured commits without an environment, after which it has left the pool
ROLLBACK_COMMITS = 2  # the same, once every card that ran it has run something else
TRANSLATE_FROM = 3  # runs in the reigning environment: with fewer, translated guests would only echo them
DIFFERENT_SIGMAS = 2.0


def translate_guests(grid: Grid, values: Floats, sigma: Floats) -> tuple[Floats, Ints]:
    """The values, and the environment that each now stands for. Both are [series, time]."""
    environments = grid.window.environments
    if environments is None:
        return values, np.zeros(values.shape, np.int8)
    labels = grid.by_run(environments)
    reigns = _reigns(environments, grid.window.commits, grid.window.cards)
    guests = (environments != reigns) & (environments != 0)
    if not guests.any():
        return values, labels
    translated, stands_for, reigning = values.copy(), labels.copy(), grid.by_run(reigns)
    adjacent = adjacent_columns(grid.runs >= 0)
    for guest, host in sorted(set(zip(environments[guests], reigns[guests], strict=True))):
        visiting = (labels == guest) & (reigning == host)
        columns = np.flatnonzero(visiting.any(0))
        if not len(columns):
            continue
        own = np.where(visiting[:, columns], values[:, columns], np.nan)
        hosted = beside(labels, adjacent, columns, 0) == host
        found = contrast(np.tile(own, 2) - np.where(hosted, beside(values, adjacent, columns, np.nan), np.nan), sigma)
        differs = np.abs(found.size) > np.maximum(DIFFERENT_SIGMAS * found.error, sigma)
        shift = np.where((labels == host).sum(1) >= TRANSLATE_FROM, found.size, np.nan)
        translated = np.where(visiting & differs[:, None], values - shift[:, None], translated)
        stands_for[visiting & (found.count > 0)[:, None]] = host
    return translated, stands_for


def _reigns(environments: Ints, commits: Ints, cards: Ints | None) -> Ints:
    """[run]. A new environment takes over with its first run; an old one only when the reigning one has left."""
    position = np.unique(commits, return_inverse=True)[1]

    def stays(environment: int, run: int) -> bool:
        own = np.flatnonzero(environments == environment)
        last = own[own <= run][-1]
        if own[-1] > run:
            return bool(position[own[own > run][0]] - position[last] <= ABSENCE_COMMITS)
        rolled_back = cards is not None and cards[last] != 0 and np.isin(cards[own], cards[last + 1 :]).all()
        return bool(position[-1] - position[last] < (ROLLBACK_COMMITS if rolled_back else ABSENCE_COMMITS))

    reigns = np.zeros_like(environments)
    reigning, past = 0, set()
    for run, environment in enumerate(environments.tolist()):
        if environment not in (0, reigning) and (
            not reigning or not stays(reigning, run) or (environment not in past and stays(environment, run))
        ):
            reigning = environment
            past.add(environment)
        reigns[run] = reigning
    return reigns
