"""Dates a change that began at or next to a disturbed run.

A neighbour works in bursts, so it may have hit few of the changed cells or nearly all. Cells that read as before then
say little, as a hit can cancel the change. Cells that read as after say much, as a hit seldom lands just there.
"""

from __future__ import annotations

import numpy as np

from kernelgauge.detection.evidence import DOUBTFUL_NOISE, IMPOSSIBLE, Steps
from kernelgauge.detection.robust import cauchy
from kernelgauge.detection.tracks import Tracks
from kernelgauge.detection.window import Flags, Floats, Ints

HIT_SHARES = np.linspace(0.1, 0.9, 5)[:, None, None]  # of the changed cells; each is as likely


def redated(posterior: Floats, disturbed: Flags, tracks: Tracks, steps: Steps, cells: Ints) -> Floats:
    """One event's posterior by first column, shared out anew over the `disturbed` columns around its peak.

    `cells` are its steps in single series: a slice's mean hides which of its cells were hit.
    """
    start = stop = int(posterior.argmax())
    while start > 0 and disturbed[start - 1]:
        start -= 1
    while stop < len(disturbed) - 1 and disturbed[stop]:
        stop += 1
    track, candidates = steps.track[cells], slice(start, stop + 1)
    if start == stop or tracks.rebuilt[track, candidates].any():
        return posterior
    values, lean = tracks.values[track, start:stop], tracks.lean[track, start:stop]
    sigma, width = DOUBTFUL_NOISE * steps.sigma[cells, None], tracks.stray_width[track, None]
    old, new = (
        _log_likelihood(values - level[cells, None], sigma, width, lean) for level in (steps.before, steps.after)
    )
    fit = np.append(0, np.cumsum(old - new))
    possible = (steps.profile[cells, candidates] > IMPOSSIBLE / 2).any(0) & (posterior[candidates] > 0)
    odds = np.where(possible, np.exp(np.maximum(fit - fit.max(), -50)), 0)
    result = posterior.copy()
    result[candidates] = posterior[candidates].sum() * odds / odds.sum() if odds.any() else posterior[candidates]
    return result


def _log_likelihood(residual: Floats, sigma: Floats, width: Floats, lean: Floats) -> Floats:
    """Of each column, over all cells."""
    missed = np.exp(-np.square(residual / sigma) / 2) / ((2 * np.pi) ** 0.5 * sigma)
    side = np.minimum(1 + np.sign(residual) * lean, 1) / (2 - np.abs(lean))
    by_share = np.nansum(np.log((1 - HIT_SHARES) * missed + HIT_SHARES * 2 * side * cauchy(residual, width)), axis=1)
    return np.asarray(np.logaddexp.reduce(by_share, axis=0))
