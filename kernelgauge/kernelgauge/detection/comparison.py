"""Judges some head runs against a base.

Each series gets a t-test against its noise between runs, and no more certainty than its rate of strays allows. The
Benjamini-Hochberg rule (1995) then picks the verdicts, so that a large suite makes no more false ones than a small one,
and cells that move together lower the bar for each other.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from kernelgauge.detection.baseline import Baseline, learn_baseline
from kernelgauge.detection.cards import CARD_LIMIT
from kernelgauge.detection.causes import ROUNDING
from kernelgauge.detection.grid import build_grid, families_of
from kernelgauge.detection.noise import PRIOR_DOF, UNKNOWN_NOISE, Noise, estimate_noise
from kernelgauge.detection.records import concatenate, select
from kernelgauge.detection.scale import Scale
from kernelgauge.detection.sides import Side, side_of_history, side_of_runs
from kernelgauge.detection.window import Flags, Floats, Ints, Series, Window

Verdict = Literal["regressed", "improved", "same", "unknown"]

FALSE_SHARE = 0.05  # of the regressed and improved verdicts, at most
SAME_MARGIN = 0.1  # a change within noise is "same" only if the noise could not hide more than this
CROWD = 12  # series, from which their changes tell how much two runs differ
QUARTILE_TO_SIGMA = 3.14  # the lower quartile of a normal's distance from its mean is 0.319 sigma
ASSUMED_DOF = 10.0  # for UNKNOWN_NOISE


@dataclass(frozen=True)
class Comparison:
    """Everything is by series. One that either side lacks is `unknown`, with NaN for what is missing."""

    verdicts: list[Verdict]
    before: Floats
    after: Floats
    change: Floats  # after / before - 1; NaN from zero
    low: Floats  # a 95% interval for `change`; NaN when nothing tells the noise
    high: Floats
    base_commits: Ints  # the newest base commit that measured the series, or -1


def compare_runs(base: Window, head: Window, history: Window | None = None) -> Comparison:
    """Compare two sets of runs, such as two files or the sides of a pair. All windows share series and card numbers."""
    baseline = _learn(history)
    return _compare(head.series, side_of_runs(base, baseline), side_of_runs(head, baseline), baseline)


def compare_with_history(history: Window, base_commit: int, head: Window) -> Comparison:
    """Compare runs with a branch as it was at `base_commit`: per series, at the nearest commit that measured it."""
    baseline = _learn(history)
    if baseline is None:
        return compare_runs(history, head)
    return _compare(head.series, side_of_history(baseline, base_commit), side_of_runs(head, baseline), baseline)


def _learn(history: Window | None) -> Baseline | None:
    return learn_baseline(build_grid(history)) if history and history.usable.any() else None


def _compare(series: Sequence[Series], base: Side, head: Side, baseline: Baseline | None) -> Comparison:
    if not series:
        return Comparison([], base.level, head.level, head.level, head.level, head.level, base.commits)
    values = np.column_stack([base.level, head.level, base.values, head.values])
    scale = Scale.fit(series, values)
    scaled = scale.apply(values)
    before, after, everyone = scaled[:, 0], scaled[:, 1], np.arange(len(series))
    size, change = after - before, scale.relative_change(everyone, before, after)
    min_effect = np.array([one.min_effect for one in series], float)

    noise = _own_noise(series, scaled[:, 2:], np.fmax(base.spread, head.spread), size)
    stray_chance = np.zeros(len(series))
    if baseline:
        noise = select(concatenate([noise, baseline.noise]), everyone + baseline.noise.from_runs * len(series))
        stray_chance = np.where(size > 0, baseline.strays.worse, baseline.strays.better) ** np.maximum(head.runs, 1)
    weight = np.sqrt(1 / np.maximum(base.runs, 1) + 1 / np.maximum(head.runs, 1))
    chance = np.maximum(_two_sided_chance(size / (noise.sigma * weight), noise.dof), stray_chance)

    reach = np.abs(change) + ROUNDING
    small = (reach < min_effect) | (size == 0)
    pool = {*(baseline.offsets if baseline else ()), 0}
    comparable = base.cards == head.cards or base.cards | head.cards <= pool or {0} in (base.cards, head.cards)
    moved = _discoveries(chance) & ~small & (comparable | ~(reach < CARD_LIMIT))
    margin = np.where(np.isnan(noise.measured), np.nan, noise.margin * weight)
    same = small | ((np.abs(size) <= margin) & (margin <= SAME_MARGIN))
    verdicts = np.select([moved & (size > 0), moved, same], ["regressed", "improved", "same"], "unknown")
    low, high = scale.interval(everyone, before, after, margin)
    return Comparison(verdicts.tolist(), base.level, head.level, change, low, high, base.commits)


def _own_noise(series: Sequence[Series], values: Floats, spread: Floats, size: Floats) -> Noise:
    """What the two sides alone tell: their repeats, their samples, and how far most series moved."""
    exact = np.array([one.metric.endswith("memory") for one in series]) & np.isnan(spread)
    min_effect = np.log1p(np.array([one.min_effect for one in series], np.float32))
    noise = estimate_noise(values, min_effect, families_of(series), np.where(exact, 0, spread))
    sizes = size[np.isfinite(size) & ~exact]
    if len(sizes) >= CROWD:
        distance = np.quantile(np.abs(sizes - np.sort(sizes)[len(sizes) // 2]), 0.25)
        crowd = np.where(exact, 0, min(QUARTILE_TO_SIGMA * distance / 2**0.5, UNKNOWN_NOISE))
        noise = Noise(
            np.maximum(noise.measured, crowd), np.maximum(noise.sigma, crowd), noise.from_runs, noise.dof + PRIOR_DOF
        )
    return replace(noise, dof=np.where(np.isnan(noise.measured), ASSUMED_DOF, noise.dof))


def _two_sided_chance(t: Floats, dof: Floats) -> Floats:
    """Of Student's t, through Wallace's normal approximation (1959)."""
    z = np.sqrt((dof - 0.5) * np.log1p(np.square(t) / dof))
    return np.array([math.erfc(value / 2**0.5) for value in z.tolist()])


def _discoveries(chance: Floats) -> Flags:
    ordered = np.sort(chance[np.isfinite(chance)])
    passing = ordered[ordered <= FALSE_SHARE * np.arange(1, len(ordered) + 1) / max(len(ordered), 1)]
    return np.asarray(chance <= passing.max(initial=-1))
