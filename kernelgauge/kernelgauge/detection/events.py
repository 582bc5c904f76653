"""Gathers the steps of a benchmark's tracks into events, and settles where each began and which cells took part."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from kernelgauge.detection.arrays import Flags, Floats, Ints, between, differences, latest_column, median, pick, places
from kernelgauge.detection.baseline import Baseline
from kernelgauge.detection.distributions import cauchy
from kernelgauge.detection.steps import IMPOSSIBLE, Steps, bounds, evidence_limit, trusted_level
from kernelgauge.detection.thresholds import T
from kernelgauge.detection.tracks import Tracks

HIT_SHARES = np.linspace(0.1, 0.9, 5)[:, None, None]  # of the changed cells; each is as likely


@dataclass(frozen=True)
class Event:
    """A change of one benchmark, before it is known which cells took part."""

    steps: list[int]  # none for a plain step
    column: int  # where it is dated
    earliest: int  # the old level holds before this column
    certainty: float  # the posterior of the likeliest first column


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
    earliest = (below < T.range_tail).sum(1)
    column = np.where(certainty >= T.likely, posterior.argmax(1), (below < 1 - T.range_tail).sum(1))
    return list(map(Event, groups, column.tolist(), earliest.tolist(), certainty.tolist()))


def _group(steps: Steps, order: Ints, benchmarks: Ints, moments: list[int]) -> list[list[int]]:
    """In turn, each step joins the event of its benchmark that it fits best, or founds one.

    `moments` is equal for columns with only disturbed runs between them, which may show a change in some cells only.
    """
    founded: dict[int, dict[int, list[int]]] = defaultdict(dict)
    for step, benchmark, column in np.stack([order, benchmarks[order], steps.column[order]], axis=1).tolist():
        events, profile = founded[benchmark], steps.profile[step]
        nearest = max(events, key=profile.__getitem__, default=column)
        joins = profile[nearest] >= -T.join_log_odds or moments[nearest] == moments[column]
        # The tracks that founded a later event may not have been measured here.
        later = (at for at, members in events.items() if at > column and steps.profile[members, column].min() > -1)
        if not joins and (at := next(later, None)) is not None:
            events[column] = events.pop(at)
        events.setdefault(nearest if joins else column, []).append(step)
    return [group for events in founded.values() for group in events.values()]


def _vote(steps: Steps, voters: Ints, edges: Ints) -> Floats:
    """[event, time]: how likely each first column is, up to a factor."""
    log_odds = np.minimum(steps.log_odds[voters], T.full_vote_log_odds)
    strongest = np.repeat(np.maximum.reduceat(log_odds, edges), np.diff(edges, append=len(voters)))
    votes = np.exp((log_odds - strongest) / T.vote_decay)[:, None]
    joint = np.add.reduceat(votes * np.maximum(steps.profile[voters], -T.vote_veto), edges).astype(float)
    joint /= np.add.reduceat(votes, edges) ** T.vote_overlap
    return np.asarray(np.exp(joint - joint.max(1, keepdims=True)))


def redated(posterior: Floats, disturbed: Flags, tracks: Tracks, steps: Steps, cells: Ints) -> Floats:
    """One event's posterior by first column, shared out anew over the `disturbed` columns around its peak.

    A neighbour works in bursts. Cells that read as before then say little, as a hit can cancel the change. Cells that
    read as after say much, as a hit seldom lands just there.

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
    values, skew = tracks.values[track, start:stop], tracks.skew[track, start:stop]
    sigma, width = T.doubtful_noise * steps.sigma[cells, None], tracks.outlier_width[track, None]
    old, new = (
        _log_likelihood(values - level[cells, None], sigma, width, skew) for level in (steps.before, steps.after)
    )
    fit = np.append(0, np.cumsum(old - new))
    possible = (steps.profile[cells, candidates] > IMPOSSIBLE / 2).any(0) & (posterior[candidates] > 0)
    odds = np.where(possible, np.exp(np.maximum(fit - fit.max(), -50)), 0)
    result = posterior.copy()
    result[candidates] = posterior[candidates].sum() * odds / odds.sum() if odds.any() else posterior[candidates]
    return result


def _log_likelihood(residual: Floats, sigma: Floats, width: Floats, skew: Floats) -> Floats:
    """Of each column, over all cells."""
    missed = np.exp(-np.square(residual / sigma) / 2) / ((2 * np.pi) ** 0.5 * sigma)
    side = np.minimum(1 + np.sign(residual) * skew, 1) / (2 - np.abs(skew))
    by_share = np.nansum(np.log((1 - HIT_SHARES) * missed + HIT_SHARES * 2 * side * cauchy(residual, width)), axis=1)
    return np.asarray(np.logaddexp.reduce(by_share, axis=0))


@dataclass(frozen=True)
class Moves:
    """One cell in one event each, in order of series and time."""

    event: Ints
    series: Ints
    before: Floats
    after: Floats
    weight: Floats  # the variance of `after - before` is the series' own, times this
    base: Ints  # the series' last column without the change,
    first: Ints  # its first with it,
    stop: Ints  # and where the new level ends

    @property
    def size(self) -> Floats:
        return self.after - self.before


def find_moves(baseline: Baseline, slices: list[Ints], steps: Steps, events: list[Event]) -> Moves:
    """Each cell of each track that stepped is measured between its own neighbouring events."""
    event, series, may_rise, may_fall = _candidates(len(baseline.values), slices, steps, events)
    column, earliest = np.array([(one.column, one.earliest) for one in events])[event].T
    kept = np.lexsort((column, series))
    # The first pass finds the cells that stood still. Without them, the others' levels rest on more runs.
    for sigmas in (T.member_sigmas / 2, T.member_sigmas):
        cells, old_until, new_from = series[kept], earliest[kept], column[kept]
        values, sigma = baseline.values[cells], baseline.noise.sigma[cells]
        doubtful = baseline.doubt[cells] >= T.doubtful_rate
        start, stop = bounds(cells, old_until, new_from, values.shape[1])
        start = np.where(start >= old_until, old_until - T.level_runs, start)
        stop = np.where(stop <= new_from, new_from + T.level_runs, stop)
        before, runs_before = trusted_level(between(values, start, old_until), doubtful, sigma)
        after, runs_after = trusted_level(between(values, new_from, stop), doubtful, sigma)
        weight = 1 / np.maximum(runs_before, 1) + 1 / np.maximum(runs_after, 1)
        moved = np.abs(after - before) >= sigmas * sigma * np.sqrt(weight)
        moved &= np.where(after > before, may_rise[kept], may_fall[kept])
        span = np.isfinite(between(values, start, stop))
        moved &= evidence_limit(values, span, new_from, before, after, sigma) >= T.member_log_odds
        kept = kept[moved]

    measured, time = np.isfinite(values[moved]), np.arange(values.shape[1], dtype=np.int16)
    base = (time * (measured & (time < earliest[kept, None]))).max(1).astype(int)
    first = (measured & (time >= column[kept, None])).argmax(1)
    return Moves(event[kept], series[kept], before[moved], after[moved], weight[moved], base, first, stop[moved])


def find_plain_steps(baseline: Baseline, known: Flags) -> tuple[list[Event], Moves]:
    """Slowdowns that nobody would dispute, which a short or erratic history can hide from the model.

    `known` is [series, time]: where a step is confirmed already.
    """
    values, count = baseline.values, T.plain_runs
    series, column = places((differences(values) > np.log1p(T.plain_size) / 3) & ~known)
    rank = np.cumsum(np.isfinite(values[series]), axis=1)
    rank -= pick(rank, column)[:, None]
    old, new = (np.where((rank >= low) & (rank < low + count), values[series], np.nan) for low in (-count, 0))
    (old_low, old_high), (new_low, new_high) = ((np.fmin.reduce(v, 1), np.fmax.reduce(v, 1)) for v in (old, new))
    before, after = median(old), median(new)
    plain = np.isfinite(old).sum(1) + np.isfinite(new).sum(1) == 2 * count
    plain &= after - before >= np.log1p(T.plain_size)
    plain &= new_low - old_high >= T.plain_gap * np.maximum(old_high - old_low, new_high - new_low)
    earlier = np.where(rank < 0, values[series], np.nan)
    share = (earlier > (before + after)[:, None] / 2).sum(1) / np.maximum(np.isfinite(earlier).sum(1), 1)
    erratic = (baseline.outliers.worse + baseline.outliers.better > T.doubtful_rate / 2).sum()
    plain &= (share * (1 - share)) ** count * erratic <= T.plain_chance

    series, column, measured = series[plain], column[plain], np.isfinite(old[plain])
    base, stop = latest_column(measured)[:, -1].astype(int), latest_column(np.isfinite(new[plain]))[:, -1] + 1
    starts, event = np.unique(np.stack([baseline.grid.benchmarks[series], column]), axis=1, return_inverse=True)
    events = [Event([], at, at, 1.0) for at in starts[1].tolist()]
    weight = np.full(len(series), 2 / count)
    return events, Moves(event.ravel(), series, before[plain], after[plain], weight, base, column, stop)


def _candidates(count: int, slices: list[Ints], steps: Steps, events: list[Event]) -> tuple[Ints, Ints, Flags, Flags]:
    """Pairs of event and series, and whether a track with that series got worse, or better, in that event."""
    step = np.concatenate([one.steps for one in events])
    event = np.repeat(np.arange(len(events)), [len(one.steps) for one in events])
    members = [[track] if track < count else slices[track - count] for track in steps.track[step].tolist()]
    sizes = [len(series) for series in members]
    pairs, pair = np.unique(np.repeat(event, sizes) * count + np.concatenate(members), return_inverse=True)
    rising = np.repeat(steps.size[step] > 0, sizes)
    return pairs // count, pairs % count, np.bincount(pair, rising) > 0, np.bincount(pair, ~rising) > 0
