"""Weighs proposed steps: did the level move, at which commit, and at once or gradually?

A value is its level plus Student's t noise or, at the track's stray rate, plus a wide Cauchy error. So one value can
say only so much, however far out it lies: what convinces is several that agree. A step's size has a Cauchy prior.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kernelgauge.detection.modes import evidence_limit
from kernelgauge.detection.robust import INLIER_SIGMAS, between, cauchy, level
from kernelgauge.detection.strays import DOUBTFUL_RATE
from kernelgauge.detection.tracks import REBUILT_ODDS, Tracks
from kernelgauge.detection.window import Flags, Floats, Ints

IMPOSSIBLE = -1e4  # a log-likelihood
MAX_DOF = 30.0  # timings are never quite normal, however many there are
DOUBTFUL_NOISE = 2.0  # times the usual: what disturbs some values unsettles the rest too
LOCAL_RUNS = 8  # on each side of a step: if they scatter more than the track usually does, that is its noise
LOCAL_DOF = 4.0  # the weight of the usual noise against theirs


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
    lone_log_odds: Floats  # the most that its first run alone could give: of a step, against a stray of that size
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


def weigh(tracks: Tracks, track: Ints, column: Ints, may_start: Flags) -> Steps:
    """`may_start` is [time]: the columns at which a level can change. O(steps × time)."""
    length = tracks.values.shape[1]
    start, stop = bounds(track, column, column, length)
    whole = tracks.values[track]
    values = between(whole, start, stop)
    doubtful, measured = tracks.doubt[track] >= DOUBTFUL_RATE, np.isfinite(values)
    time = np.arange(length)
    is_after = time >= column[:, None]
    sigma = tracks.sigma[track]
    before, runs_before = trusted_level(np.where(is_after, np.nan, values), doubtful, sigma)
    after, count_after = trusted_level(np.where(is_after, values, np.nan), doubtful, sigma)

    residual = values - np.where(is_after, after[:, None], before[:, None])
    inlier = np.abs(residual) <= INLIER_SIGMAS * sigma[:, None]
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

    profile = gain + np.float32(np.log(REBUILT_ODDS)) * tracks.rebuilt[track]
    so_far = np.cumsum(measured, axis=1, dtype=np.int16) - measured
    profile[~may_start | (so_far == 0) | (so_far == measured.sum(1)[:, None])] = IMPOSSIBLE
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
        _odds_over_stray(tracks, track, column, after - before),
        fit - likelihood.around(_line(values, inlier)).sum(1),
        profile - best[:, None],
    )


def trusted_level(values: Floats, doubtful: Flags, sigma: Floats) -> tuple[Floats, Ints]:
    """The level of each row without its doubtful values, unless they are all there is."""
    has_others = (np.isfinite(values) & ~doubtful).any(1, keepdims=True)
    return level(np.where(doubtful & has_others, np.nan, values), sigma)


class _Likelihood:
    def __init__(self, tracks: Tracks, track: Ints, values: Floats, sigma: Floats) -> None:
        doubt, lean = tracks.doubt[track], tracks.lean[track]
        self._values = values
        self._sigma = np.where(doubt >= DOUBTFUL_RATE, DOUBTFUL_NOISE * sigma[:, None], sigma[:, None])
        self._dof = np.minimum(tracks.dof[track, None], MAX_DOF)
        self._width = tracks.stray_width[track, None]
        self._worse = np.maximum(doubt * np.minimum(1 + lean, 1), tracks.worse_rate[track, None])
        self._better = np.maximum(doubt * np.minimum(1 - lean, 1), tracks.better_rate[track, None])
        self._peak = np.maximum(1 - self._worse - self._better, DOUBTFUL_RATE) / (
            (2 * np.pi) ** 0.5 * self._sigma * (1 + 0.25 / self._dof)
        )

    def around(self, levels: Floats) -> Floats:
        """The log-likelihood of each value; 0 where there is none."""
        residual = self._values - levels
        noise = self._peak * np.exp(-(self._dof + 1) / 2 * np.log1p(np.square(residual / self._sigma) / self._dof))
        stray = 2 * np.where(residual > 0, self._worse, self._better) * cauchy(residual, self._width)
        return np.where(np.isnan(residual), 0, np.log(noise + stray))


def _odds_over_stray(tracks: Tracks, track: Ints, column: Ints, size: Floats) -> Floats:
    rate = np.where(size > 0, tracks.worse_rate[track], tracks.better_rate[track])
    as_stray = 2 * np.maximum(rate, tracks.doubt[track, column]) * cauchy(size, tracks.stray_width[track])
    as_step = np.where(tracks.rebuilt[track, column], REBUILT_ODDS, 1) * cauchy(size, tracks.change_width[track])
    return np.asarray(tracks.log_prior[track] + np.log(as_step / as_stray))


def _local_sigma(residual: Floats, trusted: Flags, is_after: Flags, sigma: Floats) -> Floats:
    rank = np.cumsum(trusted, axis=1, dtype=np.int16) - (trusted & ~is_after).sum(1, dtype=np.int16)[:, None]
    near = trusted & (rank > -LOCAL_RUNS) & (rank <= LOCAL_RUNS)
    # A mean absolute residual, with each capped so that a stray or two cannot pass for noise.
    capped = np.where(near, np.minimum(np.abs(residual), 2.5 * sigma[:, None]), 0)
    local = (1.2533 * capped.sum(1) + LOCAL_DOF * sigma) / (np.maximum(near.sum(1) - 1, 0) + LOCAL_DOF)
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
