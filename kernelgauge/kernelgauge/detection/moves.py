"""Which cells took part in each event, and how far each moved."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kernelgauge.detection.baseline import Baseline
from kernelgauge.detection.events import Event
from kernelgauge.detection.evidence import Steps, bounds, trusted_level
from kernelgauge.detection.robust import between
from kernelgauge.detection.strays import DOUBTFUL_RATE
from kernelgauge.detection.window import Flags, Floats, Ints

MEMBER_SIGMAS = 2.0  # once its slice is known to have moved, a cell needs only this much evidence of its own
OVERLAP_COLUMNS = 4  # give a level where two events overlap, as a step in the midst of a drift does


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
    column, earliest, settled = np.array([(one.column, one.earliest, one.settled) for one in events])[event].T
    kept = np.lexsort((column, series))
    # The first pass finds the cells that stood still. Without them, the others' levels rest on more runs.
    for sigmas in (MEMBER_SIGMAS / 2, MEMBER_SIGMAS):
        cells, old_until, new_from = series[kept], earliest[kept], settled[kept]
        values, sigma = baseline.values[cells], baseline.noise.sigma[cells]
        doubtful = baseline.doubt[cells] >= DOUBTFUL_RATE
        start, stop = bounds(cells, old_until, new_from, values.shape[1])
        start = np.where(start >= old_until, old_until - OVERLAP_COLUMNS, start)
        stop = np.where(stop <= new_from, new_from + OVERLAP_COLUMNS, stop)
        before, runs_before = trusted_level(between(values, start, old_until), doubtful, sigma)
        after, runs_after = trusted_level(between(values, new_from, stop), doubtful, sigma)
        weight = 1 / np.maximum(runs_before, 1) + 1 / np.maximum(runs_after, 1)
        moved = np.abs(after - before) >= sigmas * sigma * np.sqrt(weight)
        moved &= np.where(after > before, may_rise[kept], may_fall[kept])
        kept = kept[moved]

    measured, time = np.isfinite(values[moved]), np.arange(values.shape[1], dtype=np.int16)
    base = (time * (measured & (time < earliest[kept, None]))).max(1).astype(int)
    first = (measured & (time >= column[kept, None])).argmax(1)
    return Moves(event[kept], series[kept], before[moved], after[moved], weight[moved], base, first, stop[moved])


def _candidates(count: int, slices: list[Ints], steps: Steps, events: list[Event]) -> tuple[Ints, Ints, Flags, Flags]:
    """Pairs of event and series, and whether a track with that series got worse, or better, in that event."""
    step = np.concatenate([one.steps for one in events])
    event = np.repeat(np.arange(len(events)), [len(one.steps) for one in events])
    members = [[track] if track < count else slices[track - count] for track in steps.track[step].tolist()]
    sizes = [len(series) for series in members]
    pairs, pair = np.unique(np.repeat(event, sizes) * count + np.concatenate(members), return_inverse=True)
    rising = np.repeat(steps.size[step] > 0, sizes)
    return pairs // count, pairs % count, np.bincount(pair, rising) > 0, np.bincount(pair, ~rising) > 0
