"""Finds each track's steps: proposed by segmentation, weighed, moved to their best column, and dropped if weak.

Segmentation is optimal partitioning (Jackson et al., 2005) under a bounded loss (Fearnhead and Rigaill, 2019): a value
costs half its squared distance from its segment's running mean, but no more than calling it an outlier does, and a step
costs its prior. Only the few cheapest starts of the current segment are kept, so the work is O(tracks × time).

In weighing, a value is its level plus Student's t noise or, at the track's rate of outliers, plus a wide Cauchy error.
So one value can say only so much, however far out it lies. A step's size has a Cauchy prior.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from kernelgauge.detection.arrays import Flags, Floats, Ints, between, concatenate, level, median, packed, pick, select
from kernelgauge.detection.distributions import cauchy
from kernelgauge.detection.thresholds import T
from kernelgauge.detection.tracks import Tracks

MOST_ROUNDS = 8
BATCH = 2048  # steps weighed at a time, to stay in the processor's cache
IMPOSSIBLE = -1e4  # a log-likelihood

STARTS_KEPT = 4
SLOTS = np.arange(STARTS_KEPT, dtype=np.int8)[:, None]
CAUCHY_COST = 0.5  # of a value from a Cauchy distribution, over a normal's peak, beside the log of their widths
SCREEN_SHARE = 2 / 3  # of a step's gain shows in some stretch whose length is a power of two, at the least


def find_steps(tracks: Tracks, start_prior: Floats) -> Steps:
    track, column = _propose_steps(tracks)
    settled: list[Steps] = []
    edges = np.unique(np.searchsorted(track, track[BATCH::BATCH]))
    for some_tracks, some_columns in zip(np.split(track, edges), np.split(column, edges), strict=True):
        settled += _settle(tracks, some_tracks, some_columns, start_prior)
    steps = concatenate(settled)
    return _credit_stairs(select(steps, np.lexsort((steps.column, steps.track))))


def step_sizes(tracks: Tracks, steps: Steps) -> Floats:
    """[track, time]: each step's size at its column, and 0 elsewhere."""
    sizes = np.zeros_like(tracks.values)
    sizes[steps.track, steps.column] = steps.size
    return sizes


def _settle(tracks: Tracks, track: Ints, column: Ints, start_prior: Floats) -> list[Steps]:
    """Dropping or moving a step changes its neighbours' levels, so such a track is weighed again."""
    length = len(start_prior)
    settled: list[Steps] = []
    for rounds_left in reversed(range(MOST_ROUNDS)):
        steps = weigh(tracks, track, column, start_prior)
        weak = _weak(steps, tracks.rebuilt[track, column])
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
        if not kept.any():
            break
        track, column = np.divmod(np.unique(track[kept] * length + np.where(weak, column, best)[kept]), length)
    return settled


def _weak(steps: Steps, rebuilt: Flags) -> Flags:
    follows = np.append(False, steps.track[1:] == steps.track[:-1])[: len(steps.track)]
    brief = (steps.runs_before < T.baseline_runs) & ~(follows & np.roll(_stairs(steps), 1))
    # A first run may be a stray, unless other kernels explain the slowdown. It is all that a revised timer has.
    # In a longer track, that run is only where the window begins.
    brief &= follows | ~(rebuilt & (steps.size > 0) & (steps.age < T.depth // 2 - 1))
    return np.asarray(
        ~(steps.log_odds >= T.suspect_log_odds) | (brief & ~follows) | _lesser_of_spike(steps, brief & follows)
    )


def _lesser_of_spike(steps: Steps, ends_spike: Flags) -> Flags:
    """A level of one run is an outlier. Of the two steps around it, the smaller one goes."""
    smaller = np.abs(steps.size) <= np.roll(np.abs(steps.size), 1)
    return (ends_spike & smaller) | np.roll(ends_spike & ~smaller, -1)


def _followed(steps: Steps) -> Flags:
    return np.asarray((steps.track == np.roll(steps.track, -1)) & (steps.column < np.roll(steps.column, -1)))


def _stairs(steps: Steps) -> Flags:
    """Steps that the very next run tops with another in the same direction."""
    clear = np.sign(steps.size) * (np.abs(steps.size) > T.stair_sigmas * steps.sigma)
    return np.asarray(_followed(steps) & (steps.runs_after == 1) & (clear != 0) & (clear == np.roll(clear, -1)))


def _outlived(steps: Steps) -> Flags:
    """Clear steps of two runs or more, most of which the next step on the track leaves standing."""
    left = (np.roll(steps.after, -1) - steps.before) * np.sign(steps.size)
    clear = np.abs(steps.size) > T.stair_sigmas * steps.sigma
    return np.asarray(_followed(steps) & (steps.runs_after > 1) & clear & (left > np.abs(steps.size) / 2))


def _credit_stairs(steps: Steps) -> Steps:
    """The runs at the top of a stair bear out each of its steps."""
    runs, log_odds, stairs = steps.runs_after.copy(), steps.log_odds.copy(), _stairs(steps)
    for lower in np.flatnonzero(stairs | _outlived(steps))[::-1]:
        runs[lower] += runs[lower + 1]
        if stairs[lower] and (steps.runs_after[lower + 1] > 1 or runs[lower] > 2):
            log_odds[lower : lower + 2] = np.inf
    return replace(steps, runs_after=runs, log_odds=log_odds)


@dataclass(frozen=True)
class Steps:
    """Steps in order of track and column, each weighed between its neighbours on the track."""

    track: Ints
    column: Ints  # the first with the new level
    before: Floats
    after: Floats
    runs_before: Ints  # that agree with the level
    runs_after: Ints  # the same, with doubtful ones counting half
    age: Ints  # the track's measurements from `column` on
    sigma: Floats
    log_odds: Floats  # of a step, against none
    lone_log_odds: Floats  # the most that its first run alone could give: of a step, against an outlier of that size
    sharpness: Floats  # the log-likelihood of a step over that of a straight line
    profile: Floats  # [step, time]: the log-likelihood of each first column, 0 at the best

    @property
    def size(self) -> Floats:
        return self.after - self.before


def bounds(track: Ints, first: Ints, last: Ints, length: int) -> tuple[Ints, Ints]:
    """For changes in order of track and time, each under way from `first` to `last`: where its two levels end."""
    same = track[1:] == track[:-1]
    start, stop = np.zeros_like(first), np.full_like(first, length)
    start[1:] = np.where(same, last[:-1], 0)
    stop[:-1] = np.where(same, first[1:], length)
    return start, stop


def weigh(tracks: Tracks, track: Ints, column: Ints, start_prior: Floats) -> Steps:
    """O(steps × time)."""
    length = tracks.values.shape[1]
    start, stop = bounds(track, column, column, length)
    whole = tracks.values[track]
    values = between(whole, start, stop)
    doubtful, measured = tracks.doubt[track] >= T.doubtful_rate, np.isfinite(values)
    time = np.arange(length)
    is_after = time >= column[:, None]
    sigma = tracks.sigma[track]
    before, runs_before = trusted_level(np.where(is_after, np.nan, values), doubtful, sigma)
    after, count_after = trusted_level(np.where(is_after, values, np.nan), doubtful, sigma)

    residual = values - np.where(is_after, after[:, None], before[:, None])
    inlier = np.abs(residual) <= T.inlier_sigmas * sigma[:, None]
    sigma = _local_sigma(residual, measured & ~doubtful, is_after, sigma)
    likelihood = _Likelihood(tracks, track, values, sigma)
    at_before, at_after = likelihood.around(before[:, None]), likelihood.around(after[:, None])
    gain = np.cumsum((at_after - at_before)[:, ::-1], axis=1)[:, ::-1]
    fit = at_before.sum(1) + gain[np.arange(len(track)), column]

    common = (before * runs_before + after * count_after) / np.maximum(runs_before + count_after, 1)
    at_common = likelihood.around(common.astype(np.float32)[:, None])
    flat = np.maximum.reduce([at_before.sum(1), at_after.sum(1), at_common.sum(1)])
    error = sigma * np.sqrt(1 / np.maximum(runs_before, 1) + 1 / np.maximum(count_after, 1))
    # Laplace's approximation: the share of the size's prior that the data leave possible.
    occam = np.log(np.minimum(1, (2 * np.pi) ** 0.5 * error * cauchy(after - before, tracks.change_width[track])))

    profile = gain + np.float32(np.log(T.rebuilt_odds)) * tracks.rebuilt[track] + start_prior
    so_far = np.cumsum(measured, axis=1, dtype=np.int16) - measured
    profile[(so_far == 0) | (so_far == measured.sum(1)[:, None])] = IMPOSSIBLE
    best = profile.max(1)
    # All values share one uncertain sigma, so together they can say no more than a t-test does.
    dof = tracks.dof[track]
    evidence = np.minimum(fit - flat, (dof + 1) / 2 * np.log1p(np.square((after - before) / error) / dof))
    evidence += at_before.sum(1) + best - fit
    return Steps(
        track,
        column,
        before,
        after,
        runs_before,
        ((inlier & is_after).sum(1) + (inlier & is_after & ~doubtful).sum(1)) // 2,
        (np.isfinite(whole) & is_after).sum(1),
        sigma,
        np.minimum(evidence + occam, evidence_limit(whole, measured, column, before, after, sigma))
        + tracks.log_prior[track]
        - tracks.crowding,
        _odds_over_outlier(tracks, track, column, after - before),
        fit - likelihood.around(_line(values, inlier)).sum(1),
        profile - best[:, None],
    )


def trusted_level(values: Floats, doubtful: Flags, sigma: Floats) -> tuple[Floats, Ints]:
    """The level of each row without its doubtful values, unless they are all there is."""
    has_others = (np.isfinite(values) & ~doubtful).any(1, keepdims=True)
    return level(np.where(doubtful & has_others, np.nan, values), sigma)


class _Likelihood:
    def __init__(self, tracks: Tracks, track: Ints, values: Floats, sigma: Floats) -> None:
        doubt, skew = tracks.doubt[track], tracks.skew[track]
        self._values = values
        self._sigma = np.where(doubt >= T.doubtful_rate, T.doubtful_noise * sigma[:, None], sigma[:, None])
        self._dof = np.minimum(tracks.dof[track, None], T.max_dof)
        self._width = tracks.outlier_width[track, None]
        self._worse = np.maximum(doubt * np.minimum(1 + skew, 1), tracks.worse_rate[track, None])
        self._better = np.maximum(doubt * np.minimum(1 - skew, 1), tracks.better_rate[track, None])
        self._peak = np.maximum(1 - self._worse - self._better, T.doubtful_rate) / (
            (2 * np.pi) ** 0.5 * self._sigma * (1 + 0.25 / self._dof)
        )

    def around(self, levels: Floats) -> Floats:
        """The log-likelihood of each value; 0 where there is none."""
        residual = self._values - levels
        noise = self._peak * np.exp(-(self._dof + 1) / 2 * np.log1p(np.square(residual / self._sigma) / self._dof))
        outlier = 2 * np.where(residual > 0, self._worse, self._better) * cauchy(residual, self._width)
        return np.where(np.isnan(residual), 0, np.log(noise + outlier))


def _odds_over_outlier(tracks: Tracks, track: Ints, column: Ints, size: Floats) -> Floats:
    rate = np.where(size > 0, tracks.worse_rate[track], tracks.better_rate[track])
    as_outlier = 2 * np.maximum(rate, tracks.doubt[track, column]) * cauchy(size, tracks.outlier_width[track])
    as_step = np.where(tracks.rebuilt[track, column], T.rebuilt_odds, 1) * cauchy(size, tracks.change_width[track])
    return np.asarray(tracks.log_prior[track] + np.log(as_step / as_outlier))


def _local_sigma(residual: Floats, trusted: Flags, is_after: Flags, sigma: Floats) -> Floats:
    rank = np.cumsum(trusted, axis=1, dtype=np.int16) - (trusted & ~is_after).sum(1, dtype=np.int16)[:, None]
    near = trusted & (rank > -T.local_runs) & (rank <= T.local_runs)
    # A mean absolute residual, with each capped so that an outlier or two cannot pass for noise.
    capped = np.where(near, np.minimum(np.abs(residual), 2.5 * sigma[:, None]), 0)
    local = (1.2533 * capped.sum(1) + T.local_dof * sigma) / (np.maximum(near.sum(1) - 1, 0) + T.local_dof)
    return np.asarray(np.maximum(sigma, local), np.float32)


def _line(values: Floats, inlier: Flags) -> Floats:
    """Each row's least-squares line through its inliers, over the count of measurements."""
    time = np.cumsum(np.isfinite(values), axis=1, dtype=np.float32)
    weight = inlier / np.maximum(inlier.sum(1, keepdims=True), 1).astype(np.float32)
    known = np.where(inlier, values, 0)
    time -= (weight * time).sum(1, keepdims=True)
    mean = (weight * known).sum(1, keepdims=True)
    spread = np.maximum((weight * time * time).sum(1, keepdims=True), 1e-6)
    return np.asarray(mean + time * (weight * time * (known - mean)).sum(1, keepdims=True) / spread)


def evidence_limit(values: Floats, span: Flags, column: Ints, before: Floats, after: Floats, sigma: Floats) -> Floats:
    """The most log-likelihood that each step can claim. `values` holds whole tracks, and `span` each step's part.

    Runs that agree on a new level prove little in a track with two modes, as from an autotuner that picks now this and
    now that. The evidence is then only how much more often it is there after the step: a G-test on the counts.
    """
    size = after - before
    progress = (values - before[:, None]) / np.where(np.abs(size) > T.distinct_sigmas * sigma, size, np.nan)[:, None]
    old, new = (progress >= -T.beyond) & (progress <= T.near), (progress >= 1 - T.near) & (progress <= 1 + T.beyond)
    rank = np.cumsum(np.isfinite(values), axis=1, dtype=np.int16)
    offset = rank - pick(rank, column)[:, None]
    visits = brief_visits((old | new) & (np.abs(offset) <= T.horizon), new)
    flipping = np.flatnonzero(visits >= T.flipping_visits * np.where(np.abs(size) > T.clear_sigmas * sigma, 1, 2))

    sides = [span[flipping] & side for side in (offset[flipping] < 0, offset[flipping] >= 0)]
    counts = np.array([[(side & mode[flipping]).sum(1) for mode in (old, new)] for side in sides])
    expected = counts.sum(0) * counts.sum(1, keepdims=True) / np.maximum(counts.sum((0, 1)), 1)
    limit = np.full(len(values), np.inf, np.float32)
    limit[flipping] = (counts * np.log(np.maximum(counts, 1) / np.maximum(expected, 1e-3))).sum((0, 1)) / T.stickiness
    return limit


def brief_visits(counted: Flags, new: Flags) -> Ints:
    """For each row, its brief stays in one mode that have the other mode on both sides."""
    modes, rows = new[counted], np.repeat(np.arange(len(counted)), counted.sum(1))
    switches = np.flatnonzero((modes[1:] != modes[:-1]) & (rows[1:] == rows[:-1]))
    row = rows[switches]
    brief = np.bincount(row[1:][(row[1:] == row[:-1]) & (np.diff(switches) <= T.brief_runs)], minlength=len(counted))
    # One outlier just after a step makes two brief stays, its own and the one before it. A visit takes two switches.
    return np.minimum(brief, np.bincount(row, minlength=len(counted)) // 2)


def _propose_steps(tracks: Tracks) -> tuple[Ints, Ints]:
    """The track and the first column of each step, in that order."""
    cost = np.log(tracks.change_width / tracks.sigma) + CAUCHY_COST - tracks.log_prior + tracks.crowding - T.lenience
    rebuilt_cost = np.maximum(cost - np.float32(np.log(T.rebuilt_odds)), 1)
    searched = np.flatnonzero(_may_have_steps(tracks, np.where(tracks.rebuilt.any(1), rebuilt_cost, cost)))
    if not len(searched):
        return searched, searched
    track, column = _partition(select(tracks, searched), cost[searched], rebuilt_cost[searched])
    return searched[track], column


def _may_have_steps(tracks: Tracks, cost: Floats) -> Flags:
    """The tracks in which some stretch lies far enough from the median to pay for a step: few, in a large suite."""
    distance = (tracks.values - median(tracks.values)[:, None]) / tracks.sigma[:, None]
    np.clip(distance, -T.doubtful_sigmas, T.doubtful_sigmas, out=distance, where=tracks.doubt >= T.doubtful_rate)
    distance = np.nan_to_num(packed(distance), copy=False)
    sums, length, furthest = np.ascontiguousarray(distance.T), 1, np.zeros(len(cost))
    while len(sums):
        furthest = np.maximum(furthest, np.square(np.abs(sums).max(0)) / length)
        sums, length = sums[length:] + sums[:-length], 2 * length
    return np.asarray(furthest >= SCREEN_SHARE * cost)


def _partition(tracks: Tracks, step: Floats, rebuilt_step: Floats) -> tuple[Ints, Ints]:
    values = np.ascontiguousarray((tracks.values / tracks.sigma[:, None]).T)
    doubt, rebuilt = np.ascontiguousarray(tracks.doubt.T), np.ascontiguousarray(tracks.rebuilt.T)
    outlier = np.log(tracks.outlier_width / tracks.sigma) + CAUCHY_COST
    length, count = values.shape
    measured = np.isfinite(values)
    # What an outlier costs on each side. A gap costs nothing, so no stretch takes it in.
    above, below = (
        (outlier - np.log(2 * np.maximum(rate, doubt))) * measured for rate in (tracks.worse_rate, tracks.better_rate)
    )
    surcharge, opening_cost = above - below, np.where(rebuilt, rebuilt_step, step)

    everyone = np.arange(count)
    cost = np.full((STARTS_KEPT, count), np.inf, np.float32)
    cost[0] = 0
    mean = np.tile(values[measured.argmax(0), everyone], (STARTS_KEPT, 1))
    mean[np.isnan(mean)] = 0
    weight = np.zeros_like(cost)
    start = np.zeros(cost.shape, np.int16)
    start_before = np.zeros((length + 1, count), np.int16)  # of the last stretch, in the best split up to each column
    for time, value in enumerate(np.where(measured, values, 0)):
        residual = value - mean
        gain = 1 / (weight + 1)
        fit = 0.5 * (np.square(residual) * (1 - gain) + gain)
        limit = below[time] + (residual > 0) * surcharge[time]
        inlier = fit < limit
        cost += np.minimum(fit, limit)
        mean += residual * gain * inlier
        weight += inlier

        # A stretch that starts here takes the place of the costliest one.
        (opening,) = measured[time].nonzero()
        slot = _costliest(cost)[opening] * count + opening
        cost.ravel()[slot] = opening_cost[time][opening]
        mean.ravel()[slot] = value[opening]
        weight.ravel()[slot] = 1
        start.ravel()[slot] = time

        cost -= cost.min(0)
        start_before[time + 1] = (start * (cost == 0)).max(0)
    return _trace_back(start_before)


def _costliest(cost: Floats) -> Ints:
    """`cost.argmax(0)`, which numpy is slow to do along a short axis."""
    return np.asarray(((cost == cost.max(0)) * SLOTS).max(0), int)


def _trace_back(start_before: Ints) -> tuple[Ints, Ints]:
    is_step = np.zeros(start_before.T.shape, bool)
    tracks, columns = np.arange(len(is_step)), start_before[-1]
    while len(tracks):
        tracks, columns = tracks[columns > 0], columns[columns > 0]
        is_step[tracks, columns] = True
        columns = start_before[columns, tracks]
    tracks, columns = np.nonzero(is_step)
    return tracks, columns
