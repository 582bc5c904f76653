"""Tracks are what is searched for steps: every series, and the mean of every slice of a matrix."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from kernelgauge.detection.baseline import Baseline
from kernelgauge.detection.noise import Noise
from kernelgauge.detection.strays import SMALLEST_SUITE, Strays
from kernelgauge.detection.window import Flags, Floats, Ints

# Steps expected per run. The more tracks share these, the more evidence each needs, which is what keeps the false
# alerts per run level as a suite grows. Most changes touch several cells, and several overlapping slices.
SERIES_STEPS_PER_RUN = 0.1
SLICE_STEPS_PER_RUN = 0.3
# Real noise has heavier tails than the model's, and a larger suite reaches further into them. So beyond this many
# tracks, each one's share falls faster than their number grows.
CROWDED_TRACKS = 100
CROWDING_POWER = 0.4
CHANGE_WIDTH = 0.1  # a change's usual size
WIDTH_SIGMAS = 3.0  # neither that nor a stray's usual size is taken to be less
REBUILT_ODDS = 30.0  # how much likelier a step is where the fingerprint changed


@dataclass(frozen=True)
class Tracks:
    values: Floats  # [track, time]
    doubt: Floats  # [track, time]: a value's own chance of being a stray, where that exceeds its track's
    lean: Floats  # [track, time]: how much such strays favour the worse side, from -1 to 1
    rebuilt: Flags  # [track, time]
    sigma: Floats
    dof: Floats
    worse_rate: Floats
    better_rate: Floats
    stray_width: Floats
    change_width: Floats
    log_prior: Floats  # of a step at any one commit
    leader: Ints  # one of its series, which stands for its benchmark and minimum effect

    @property
    def crowding(self) -> float:
        """What the suite's size takes off the log-odds of each step."""
        return CROWDING_POWER * math.log(max(len(self.values) / CROWDED_TRACKS, 1))


def make_tracks(
    values: Floats,
    doubt: Floats,
    lean: Floats,
    rebuilt: Flags,
    noise: Noise,
    strays: Strays,
    leader: Ints,
    steps_per_run: float,
) -> Tracks:
    narrowest = WIDTH_SIGMAS * noise.sigma
    return Tracks(
        values,
        doubt,
        np.broadcast_to(lean, values.shape),
        rebuilt,
        noise.sigma,
        noise.dof,
        strays.worse,
        strays.better,
        np.maximum(strays.width, narrowest),
        np.maximum(CHANGE_WIDTH, narrowest),
        np.full(len(values), np.log(steps_per_run / max(len(values), SMALLEST_SUITE)), np.float32),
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
        baseline.strays,
        series,
        SERIES_STEPS_PER_RUN,
    )
