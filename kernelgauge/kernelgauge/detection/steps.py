"""Settles each track's steps: proposed, weighed, moved to their best column, and dropped if the evidence is lacking."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kernelgauge.detection.evidence import Steps, weigh
from kernelgauge.detection.records import concatenate, select
from kernelgauge.detection.robust import level
from kernelgauge.detection.segmentation import propose_steps
from kernelgauge.detection.tracks import Tracks
from kernelgauge.detection.window import Flags, Floats, Ints

SUSPECT_LOG_ODDS = -2.5  # a suspicion tells nobody, so it may be wrong somewhat more often than right at the margin
BASELINE_RUNS = 2  # that agree, before a track's first step
STAIR_SIGMAS = 6.0  # a single run between two steps of this size in one direction is a level of its own
MOST_ROUNDS = 8
BATCH = 2048  # steps weighed at a time, to stay in the processor's cache


def find_steps(tracks: Tracks, may_start: Flags) -> Steps:
    track, column = propose_steps(tracks)
    settled: list[Steps] = []
    edges = np.unique(np.searchsorted(track, track[BATCH::BATCH]))
    for some_tracks, some_columns in zip(np.split(track, edges), np.split(column, edges), strict=True):
        settled += _settle(tracks, some_tracks, some_columns, may_start)
    steps = concatenate(settled)
    return _credit_stairs(select(steps, np.lexsort((steps.column, steps.track))))


def fitted_levels(tracks: Tracks, steps: Steps) -> Floats:
    """[track, time]."""
    jumps = np.zeros_like(tracks.values)
    jumps[steps.track, steps.column] = steps.size
    climbed = np.cumsum(jumps, axis=1)
    return climbed + level(tracks.values - climbed, tracks.sigma)[0][:, None]


def _settle(tracks: Tracks, track: Ints, column: Ints, may_start: Flags) -> list[Steps]:
    """Dropping or moving a step changes its neighbours' levels, so such a track is weighed again."""
    length = len(may_start)
    settled: list[Steps] = []
    for rounds_left in reversed(range(MOST_ROUNDS)):
        steps = weigh(tracks, track, column, may_start)
        weak = _weak(steps)
        if not rounds_left or not len(track):
            return [*settled, select(steps, ~weak)]
        # Of two weak neighbours only the weaker goes: the other may be sound without it.
        rival = np.where(weak, steps.log_odds, np.inf)
        adjacent = track[1:] == track[:-1]
        spared = np.append(adjacent & (rival[1:] <= rival[:-1]), False) | np.append(
            False, adjacent & (rival[:-1] < rival[1:])
        )
        best = length - 1 - steps.profile[:, ::-1].argmax(1)
        unsettled = np.isin(track, track[weak | (best != column)])
        settled.append(select(steps, ~unsettled))
        kept = unsettled & (~weak | spared)
        track, column = np.divmod(np.unique(track[kept] * length + np.where(weak, column, best)[kept]), length)
    return settled


def _weak(steps: Steps) -> Flags:
    follows = np.append(False, steps.track[1:] == steps.track[:-1])[: len(steps.track)]
    brief = (steps.runs_before < BASELINE_RUNS) & ~(follows & np.roll(_stairs(steps), 1))
    return np.asarray(
        ~(steps.log_odds >= SUSPECT_LOG_ODDS) | (brief & ~follows) | _lesser_of_spike(steps, brief & follows)
    )


def _lesser_of_spike(steps: Steps, ends_spike: Flags) -> Flags:
    """A level of one run is a stray. Of the two steps around it, the smaller one goes."""
    smaller = np.abs(steps.size) <= np.roll(np.abs(steps.size), 1)
    return (ends_spike & smaller) | np.roll(ends_spike & ~smaller, -1)


def _followed(steps: Steps) -> Flags:
    return np.asarray((steps.track == np.roll(steps.track, -1)) & (steps.column < np.roll(steps.column, -1)))


def _stairs(steps: Steps) -> Flags:
    """Steps that the very next run tops with another in the same direction."""
    clear = np.sign(steps.size) * (np.abs(steps.size) > STAIR_SIGMAS * steps.sigma)
    return np.asarray(_followed(steps) & (steps.runs_after == 1) & (clear != 0) & (clear == np.roll(clear, -1)))


def _outlived(steps: Steps) -> Flags:
    """Clear steps of two runs or more, most of which the next step on the track leaves standing."""
    left = (np.roll(steps.after, -1) - steps.before) * np.sign(steps.size)
    clear = np.abs(steps.size) > STAIR_SIGMAS * steps.sigma
    return np.asarray(_followed(steps) & (steps.runs_after > 1) & clear & (left > np.abs(steps.size) / 2))


def _credit_stairs(steps: Steps) -> Steps:
    """The runs at the top of a stair bear out each of its steps."""
    runs, log_odds, stairs = steps.runs_after.copy(), steps.log_odds.copy(), _stairs(steps)
    for lower in np.flatnonzero(stairs | _outlived(steps))[::-1]:
        runs[lower] += runs[lower + 1]
        if stairs[lower] and (steps.runs_after[lower + 1] > 1 or runs[lower] > 2):
            log_odds[lower : lower + 2] = np.inf
    return replace(steps, runs_after=runs, log_odds=log_odds)
