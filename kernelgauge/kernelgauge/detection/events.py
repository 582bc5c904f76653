"""Gathers the steps of a benchmark's tracks into events, and settles where each event began."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from kernelgauge.detection.baseline import Baseline
from kernelgauge.detection.dating import redated
from kernelgauge.detection.evidence import Steps
from kernelgauge.detection.robust import pick
from kernelgauge.detection.tracks import Tracks
from kernelgauge.detection.window import Floats, Ints

JOIN_LOG_ODDS = 7.0  # about the prior against a second change: a step this near to fitting an event is part of it
RANGE_TAIL = 0.05  # of the posterior may lie outside an event's range, on each side
LIKELY = 0.6  # without a column this likely, an event is dated by the end of its range

# Where an event began is a vote of its steps.
FULL_VOTE_LOG_ODDS = 12.0  # a step this certain has a full vote,
VOTE_DECAY = 3.0  # which falls by a factor of e for this much less
VOTE_VETO = 30.0  # no step counts for more than this against a column
VOTE_OVERLAP = 0.75  # tracks share cells and noise, so the sum of n votes is divided by n to this power


@dataclass(frozen=True)
class Event:
    """A change of one benchmark, before it is known which cells took part."""

    steps: list[int]
    column: int  # where it is dated
    earliest: int  # the old level holds before this column,
    settled: int  # and the new one from this
    certainty: float  # the posterior of the likeliest first column
    drift: bool = False


def gather_events(baseline: Baseline, tracks: Tracks, steps: Steps, chosen: Ints) -> list[Event]:
    if not len(chosen):
        return []
    grid = baseline.grid
    measured = np.isfinite(tracks.values[steps.track])
    commit_start = np.searchsorted(grid.commits, grid.commits)
    skipped = ~pick(measured, commit_start[np.maximum(commit_start[steps.column] - 1, 0)])
    # A track that skipped the commit before its step fits several events, so it chooses once they exist.
    order = chosen[np.lexsort((-steps.log_odds[chosen], skipped[chosen]))]
    disturbed = grid.by_run(baseline.disturbed) & ~grid.rebuilt
    moments = np.cumsum(np.append(False, ~disturbed.any(0)))
    groups = _group(steps, order, grid.benchmarks[tracks.leader[steps.track]], moments.tolist())

    voters = np.concatenate(groups)
    edges = np.cumsum([0] + [len(group) for group in groups[:-1]])
    posterior = _vote(steps, voters, edges) * np.logical_or.reduceat(measured[voters], edges)
    posterior /= posterior.sum(1, keepdims=True)
    if baseline.disturbed.any():
        for row, group in zip(posterior, map(np.array, groups), strict=True):
            cells = group[steps.track[group] < len(grid.values)]
            row[:] = redated(row, disturbed[steps.track[cells]].any(0), tracks, steps, cells)
    below, certainty = np.cumsum(posterior, axis=1), posterior.max(1)
    earliest = (below < RANGE_TAIL).sum(1)
    column = np.where(certainty >= LIKELY, posterior.argmax(1), (below < 1 - RANGE_TAIL).sum(1))
    return list(map(Event, groups, column.tolist(), earliest.tolist(), column.tolist(), certainty.tolist()))


def _group(steps: Steps, order: Ints, benchmarks: Ints, moments: list[int]) -> list[list[int]]:
    """In turn, each step joins the event of its benchmark that it fits best, or founds one.

    `moments` is equal for columns with only disturbed runs between them, which may show a change in some cells only.
    """
    founded: dict[int, dict[int, list[int]]] = defaultdict(dict)
    for step, benchmark, column in np.stack([order, benchmarks[order], steps.column[order]], axis=1).tolist():
        events, profile = founded[benchmark], steps.profile[step]
        nearest = max(events, key=profile.__getitem__, default=column)
        joins = profile[nearest] >= -JOIN_LOG_ODDS or moments[nearest] == moments[column]
        events.setdefault(nearest if joins else column, []).append(step)
    return [group for events in founded.values() for group in events.values()]


def _vote(steps: Steps, voters: Ints, edges: Ints) -> Floats:
    """[event, time]: how likely each first column is, up to a factor."""
    log_odds = np.minimum(steps.log_odds[voters], FULL_VOTE_LOG_ODDS)
    strongest = np.repeat(np.maximum.reduceat(log_odds, edges), np.diff(edges, append=len(voters)))
    votes = np.exp((log_odds - strongest) / VOTE_DECAY)[:, None]
    joint = np.add.reduceat(votes * np.maximum(steps.profile[voters], -VOTE_VETO), edges).astype(float)
    joint /= np.add.reduceat(votes, edges) ** VOTE_OVERLAP
    return np.asarray(np.exp(joint - joint.max(1, keepdims=True)))
