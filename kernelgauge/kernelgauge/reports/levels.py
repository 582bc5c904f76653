"""Each series' level at a commit, and whether it is still measured. Arrays are [series, run], with NaN for no value."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kernelgauge.detection.arrays import MAD_TO_SIGMA, Flags, Floats, Ints, between, median, packed
from kernelgauge.detection.lanes import Run
from kernelgauge.detection.thresholds import T
from kernelgauge.detection.window import Window, number

LEVEL_RUNS = 9  # a host can stay slow for three runs without an alert, and they must not reach the median
FEWEST_RUNS = 3  # with fewer, an odd run cannot be outvoted
_PAUSES = 4
_MEDIAN_ERROR = 1.25  # a median's standard error, in those of a mean
_SCHEDULED_SECONDS = 12 * 3600  # a series that never comes sooner is taken to follow the clock


def log_costs(window: Window) -> Floats:
    """The logarithms of the untainted values, signed so that more is worse. Zero and below have none."""
    signs = np.array([1.0 if one.better == "lower" else -1.0 for one in window.series])
    return np.asarray(np.log(np.where(window.usable & (window.values > 0), window.values, np.nan)).T * signs[:, None])


class Calendar:
    """Tells which series are still measured at the end of some runs."""

    def __init__(self, runs: Sequence[Run]) -> None:
        rounds = number(run.round for run in runs).tolist()
        self._rounds = dict(zip((run.id for run in runs), rounds, strict=True))
        self._last_round, self._last_time = max(rounds), runs[-1].time

    def still_measured(self, measured: Flags, runs: Sequence[Run]) -> Flags:
        """Whether each series has a value within twice its usual pause. `runs` are those of the columns.

        A pause counts rounds, and for a scheduled job also time, since its pauses in rounds are short over a holiday.
        """
        last, pauses = _pauses(measured, [self._rounds[run.id] for run in runs])
        usual = np.fmax.reduce(pauses, axis=1, initial=0)
        in_rounds = self._last_round - last <= np.where(usual > 0, 2 * usual, T.missed_rounds)
        last, pauses = _pauses(measured, [run.time for run in runs])
        usual = np.fmin.reduce(pauses, axis=1, initial=np.nan)
        return np.asarray(in_rounds | ((usual >= _SCHEDULED_SECONDS) & (self._last_time - last <= 2 * usual)))


def _pauses(measured: Flags, clock: Sequence[float]) -> tuple[Floats, Floats]:
    """When each series was last measured, and its last few pauses."""
    seen = np.pad(np.where(measured, clock, np.nan), ((0, 0), (1, 0)), constant_values=np.nan)
    recent = packed(seen)[:, -_PAUSES - 1 :]
    return recent[:, -1], np.diff(recent, axis=1)


def values_near(costs: Floats, split: int, starts: Ints, stops: Ints, preferred: Flags | bool = True) -> Floats:
    """The values whose median is each series' level at a commit, whose runs end at `split`. None if they are too few.

    Only the runs from `starts` up to `stops` count. Those are where the series changed, so later runs may vouch for the
    commit, and a confirmed change at the commit itself is not outvoted by what came before. A history that is too
    short for two commits to have runs of their own is limited to the `preferred` ones, if those suffice.
    """
    values = between(costs, starts, stops)
    count = np.isfinite(values).sum(1)
    is_cut = count < np.isfinite(costs).sum(1)  # the detector has vouched for a level beside a change
    measured = np.isfinite(values) & (preferred | (count >= 2 * LEVEL_RUNS)[:, None])
    measured = np.where(measured.sum(1, keepdims=True) >= FEWEST_RUNS, measured, np.isfinite(values))
    earlier = 2 * np.cumsum(measured[:, :split][:, ::-1], axis=1)[:, ::-1] - 1
    distance = np.where(measured, np.hstack([earlier, 2 * np.cumsum(measured[:, split:], axis=1)]), np.inf)
    farthest = np.sort(distance, axis=1)[:, :LEVEL_RUNS][:, -1:]
    return np.where(measured & (distance <= farthest) & (is_cut | (count >= FEWEST_RUNS))[:, None], values, np.nan)


def error_of_mean(values: Floats) -> float:
    """The standard error of the mean of the series' levels. It goes by runs, since a run moves its series together."""
    known = np.isfinite(values)
    shares = (values - median(values)[:, None]) / known.sum(1, keepdims=True) / len(values)
    by_run = np.abs(np.nansum(shares, 0))[known.any(0)]
    return float(_MEDIAN_ERROR * MAD_TO_SIGMA * np.median(by_run) * np.sqrt(len(by_run)))
