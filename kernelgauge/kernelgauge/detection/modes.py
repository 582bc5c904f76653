"""Tracks with two modes, as from unlabelled machines or an autotuner that picks now this and now that.

Several runs that agree on a new level prove little if the track keeps visiting that level anyway. Then the evidence
is only how much more often it is there after the step than before: a G-test on the counts.
"""

from __future__ import annotations

import numpy as np

from kernelgauge.detection.window import Flags, Floats, Ints

DISTINCT_SIGMAS = 3.0  # nearer levels are crossed by noise alone,
CLEAR_SIGMAS = 4.5  # and up to here they sometimes are, so it takes twice the visits
NEAR = 0.25  # of the step: a value this near to a level is at it,
BEYOND = 0.5  # as is one this far on its other side
BRIEF_RUNS = 3  # a visit of at most this many is no commit's doing
FLIPPING_VISITS = 2
HORIZON = 32  # columns on each side of the step in which visits count
STICKINESS = 1.5  # a mode tends to last, so this many runs are worth one


def evidence_limit(values: Floats, span: Flags, column: Ints, before: Floats, after: Floats, sigma: Floats) -> Floats:
    """The most log-likelihood that each step can claim. `values` holds whole tracks, and `span` each step's part."""
    size = after - before
    progress = (values - before[:, None]) / np.where(np.abs(size) > DISTINCT_SIGMAS * sigma, size, np.nan)[:, None]
    old, new = (progress >= -BEYOND) & (progress <= NEAR), (progress >= 1 - NEAR) & (progress <= 1 + BEYOND)
    offset = np.arange(values.shape[1], dtype=np.int16) - column.astype(np.int16)[:, None]
    visits = _brief_visits((old | new) & (np.abs(offset) <= HORIZON), new)
    flipping = np.flatnonzero(visits >= FLIPPING_VISITS * np.where(np.abs(size) > CLEAR_SIGMAS * sigma, 1, 2))

    sides = [span[flipping] & side for side in (offset[flipping] < 0, offset[flipping] >= 0)]
    counts = np.array([[(side & mode[flipping]).sum(1) for mode in (old, new)] for side in sides])
    expected = counts.sum(0) * counts.sum(1, keepdims=True) / np.maximum(counts.sum((0, 1)), 1)
    limit = np.full(len(values), np.inf, np.float32)
    limit[flipping] = (counts * np.log(np.maximum(counts, 1) / np.maximum(expected, 1e-3))).sum((0, 1)) / STICKINESS
    return limit


def _brief_visits(counted: Flags, new: Flags) -> Ints:
    """For each row, its brief stays in one mode that have the other mode on both sides."""
    modes, rows = new[counted], np.repeat(np.arange(len(counted)), counted.sum(1))
    switches = np.flatnonzero((modes[1:] != modes[:-1]) & (rows[1:] == rows[:-1]))
    row = rows[switches]
    brief = np.bincount(row[1:][(row[1:] == row[:-1]) & (np.diff(switches) <= BRIEF_RUNS)], minlength=len(counted))
    # One stray just after a step makes two brief stays, its own and the one before it. A visit takes two switches.
    return np.minimum(brief, np.bincount(row, minlength=len(counted)) // 2)
