"""How much each series moves between runs when nothing has changed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kernelgauge.detection.neighbours import differences
from kernelgauge.detection.robust import group_median, middle_pair, t_quantile
from kernelgauge.detection.window import MAD_TO_SIGMA, Flags, Floats, Ints

FLOOR_SHARE = 0.2  # of the minimum effect: a step of that size is then at most five sigma, however still the series
SMALLEST_NOISE = 1e-5  # above float32's rounding, for a minimum effect of zero
TRIM_SIGMAS = 3.0  # larger differences are steps or strays
TRIMMED_SIGMA = 0.975  # what trimming leaves of a normal's standard deviation, at an estimated limit
DOF_PER_DIFFERENCE = 0.6  # neighbouring differences share a value
PRIOR_DOF = 3.0  # the weight of each outside hint: the samples' spread, and the rest of the family
SMALLEST_FAMILY = 4  # that can give such a hint
MOST_HEADROOM = 3.0
UNKNOWN_NOISE = 0.05  # with nothing to go on; reruns of plain timers often differ by this much


@dataclass(frozen=True)
class Noise:
    """All by series."""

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
    floor = np.maximum(FLOOR_SHARE * min_effect, SMALLEST_NOISE)
    jumps = np.abs(differences(values)) * np.float32(0.5**0.5)
    own = MAD_TO_SIGMA * middle_pair(jumps)[0]
    squares = np.square(jumps)
    for _ in range(2):
        kept = jumps <= TRIM_SIGMAS * np.maximum(own, floor)[:, None]
        count = kept.sum(1)
        own = np.sqrt(np.where(kept, squares, 0).sum(1) / np.maximum(count, 1)).astype(np.float32) / TRIMMED_SIGMA
    # A lone difference may be the very change that is to be judged.
    known = np.isfinite(jumps).sum(1) >= 2
    own = np.where(known, own, np.nan)
    own_dof = np.where(known, DOF_PER_DIFFERENCE * count, 0)

    family = np.where(np.bincount(families)[families] >= SMALLEST_FAMILY, group_median(own, families), np.nan)
    hint = np.fmax(spread, family)
    hint_dof = PRIOR_DOF * np.isfinite(spread) + np.minimum(PRIOR_DOF, 2 * own_dof) * np.isfinite(family)
    pull = hint_dof / np.maximum(hint_dof + own_dof, 1)
    excess = np.fmax(np.square(hint, dtype=float) - np.square(own), 0)
    measured = np.where(known, np.sqrt(np.square(own) + np.square(pull) * excess), hint)
    sigma = np.maximum(np.where(np.isnan(measured), UNKNOWN_NOISE, measured), floor)
    # A floor far above what was measured is a safe bound, however roughly that is known.
    headroom = np.where(np.isnan(measured), 1, sigma / np.fmax(measured, sigma / MOST_HEADROOM))
    dof = (own_dof + hint_dof + 1) * headroom
    return Noise(measured, sigma.astype(np.float32), known, dof.astype(np.float32))
