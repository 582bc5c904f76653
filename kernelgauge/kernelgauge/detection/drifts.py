"""Finds drifts: a track that keeps moving one way in steps too small or too gradual to blame a commit."""

from __future__ import annotations

from collections import defaultdict
from itertools import groupby

import numpy as np

from kernelgauge.detection.events import Event
from kernelgauge.detection.evidence import Steps
from kernelgauge.detection.grid import Grid
from kernelgauge.detection.tracks import Tracks
from kernelgauge.detection.window import Flags

SHARP_LOG_ODDS = 6.0  # for a step over a straight line: beyond doubt a step, even amid a drift
DRIFT_EFFECTS = 1.5  # minimum effects that a drift must add up to,
DRIFT_SIGMAS = 3.0  # and noise levels
DRIFT_LOG_ODDS = 15.0
DRIFT_RUNS = 4  # at the level reached


def find_drifts(grid: Grid, tracks: Tracks, steps: Steps) -> tuple[list[Event], Flags]:
    """The drifts, one for those of a benchmark that overlap in time and direction, and the steps that they explain."""
    min_effect = grid.min_effect[tracks.leader[steps.track]]
    soft = (steps.sharpness < SHARP_LOG_ODDS) | (np.abs(steps.size) < min_effect)
    rising, benchmarks = steps.size > 0, grid.benchmarks[tracks.leader[steps.track]]
    chains: dict[tuple[int, bool], list[list[int]]] = defaultdict(list)
    keys = list(zip(steps.track.tolist(), rising.tolist(), strict=True))
    for _, linked in groupby(np.flatnonzero(soft).tolist(), keys.__getitem__):
        chain = list(linked)
        if _is_drift(steps, chain, float(min_effect[chain[0]])):
            chains[benchmarks[chain[0]], rising[chain[0]]].append(chain)

    drifts, explained = [], np.zeros(len(soft), bool)
    for (benchmark, direction), found in chains.items():
        for group in _overlapping(steps, found):
            members = [step for chain in group for step in chain]
            first, last = int(steps.column[members].min()), int(steps.column[members].max())
            passed = min(_passing_column(steps, chain, float(min_effect[chain[0]])) for chain in group)
            drifts.append(Event(members, passed, first, last, certainty=0, drift=True))
            explained |= (
                soft
                & (benchmarks == benchmark)
                & (rising == direction)
                & (steps.column >= first)
                & (steps.column <= last + DRIFT_RUNS * 2)
            )
    return drifts, explained


def _is_drift(steps: Steps, chain: list[int], min_effect: float) -> bool:
    if len(chain) < 2:
        return False
    total = abs(steps.size[chain].sum())
    small = np.abs(steps.size[chain]).max() < min_effect
    return bool(
        total >= max(DRIFT_EFFECTS * min_effect, DRIFT_SIGMAS * steps.sigma[chain].max())
        and steps.log_odds[chain].sum() >= DRIFT_LOG_ODDS
        and steps.runs_after[chain[1:]].sum() >= DRIFT_RUNS
        and (small or steps.sharpness[chain].sum() < 0)
    )


def _passing_column(steps: Steps, chain: list[int], min_effect: float) -> int:
    return int(steps.column[chain[(np.abs(np.cumsum(steps.size[chain])) >= min_effect).argmax()]])


def _overlapping(steps: Steps, chains: list[list[int]]) -> list[list[list[int]]]:
    groups: list[list[list[int]]] = []
    reach = -1
    for chain in sorted(chains, key=lambda chain: steps.column[chain[0]]):
        if steps.column[chain[0]] > reach:
            groups.append([])
        groups[-1].append(chain)
        reach = max(reach, steps.column[chain[-1]])
    return groups
