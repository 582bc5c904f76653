"""Tracks are what is searched for steps: every series, and the mean of every slice of a matrix."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from kernelgauge.detection.baseline import Baseline
from kernelgauge.detection.noise import Noise, Outliers
from kernelgauge.detection.thresholds import T
from kernelgauge.detection.window import Flags, Floats, Ints


@dataclass(frozen=True)
class Tracks:
    values: Floats  # [track, time]
    doubt: Floats  # [track, time]: a value's own chance of being an outlier, where that exceeds its track's
    lean: Floats  # [track, time]: how much such outliers favour the worse side, from -1 to 1
    rebuilt: Flags  # [track, time]
    sigma: Floats
    dof: Floats
    worse_rate: Floats
    better_rate: Floats
    outlier_width: Floats
    change_width: Floats
    log_prior: Floats  # of a step at any one commit
    leader: Ints  # one of its series, which stands for its benchmark and minimum effect

    @property
    def crowding(self) -> float:
        """What the suite's size takes off the log-odds of each step."""
        return T.crowding_power * math.log(max(len(self.values) / T.crowded_tracks, 1))


def make_tracks(
    values: Floats,
    doubt: Floats,
    lean: Floats,
    rebuilt: Flags,
    noise: Noise,
    outliers: Outliers,
    leader: Ints,
    steps_per_run: float,
) -> Tracks:
    narrowest = T.width_sigmas * noise.sigma
    return Tracks(
        values,
        doubt,
        np.broadcast_to(lean, values.shape),
        rebuilt,
        noise.sigma,
        noise.dof,
        outliers.worse,
        outliers.better,
        np.maximum(outliers.width, narrowest),
        np.maximum(T.change_width, narrowest),
        np.full(len(values), np.log(steps_per_run / max(len(values), T.smallest_suite)), np.float32),
        leader,
    )


def series_tracks(baseline: Baseline) -> Tracks:
    series = np.arange(len(baseline.values))
    return make_tracks(
        baseline.values,
        baseline.doubt,
        baseline.lean,
        baseline.grid.rebuilt,
        baseline.noise,
        baseline.outliers,
        series,
        T.series_steps_per_run,
    )
