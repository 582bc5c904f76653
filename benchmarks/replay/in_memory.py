"""Follows a history as the server does, without a database."""

import numpy as np

from kernelgauge.detection.arrays import MAD_TO_SIGMA
from kernelgauge.detection.creep import LEVEL
from kernelgauge.detection.history import Columns, History, Loaded, RunVector
from kernelgauge.detection.lanes import Run, Timeline
from kernelgauge.detection.thresholds import T
from kernelgauge.detection.tracker import Tracker
from kernelgauge.detection.window import Series


def recorded(history, named_cards=True):
    """The columns, runs and vectors of one of replay.py's histories. Ids count from 1."""
    count = len(history.cases)
    ids = np.arange(1, count + 1, dtype=np.int32)
    series = [Series(name, {"batch": batch, "dim": dim}, "triton") for name, batch, dim in history.cases]
    values = np.median(history.samples, -1).astype(float)
    spread = MAD_TO_SIGMA * np.median(np.abs(history.samples - values[..., None]), -1) / values
    if history.samples.shape[-1] == 1:
        spread[:] = np.nan
    runs = [Run(at + 1, at, 3600.0 * at, card if named_cards else None) for at, card in enumerate(history.cards)]
    zeros = np.zeros(count, np.int32)
    vectors = {run.id: RunVector(values[at], ids, spread[at], zeros, zeros > 0) for at, run in enumerate(runs)}
    return Columns(ids, series, ids.tolist(), ["us"] * count), runs, vectors


def follow(columns, runs, vectors, first=0):
    """Yields the tracker after each run from the `first` on. A commit's id is its position plus 1."""
    tracker = Tracker([], np.empty(0, LEVEL))
    for at in range(first, len(runs)):
        timeline = Timeline(runs[: at + 1], range(1, runs[at].commit + 2))
        start = max(at - T.depth, 0)
        loaded = Loaded(timeline.runs[start:], vectors, columns, range(start, at + 1))
        tracker.judge(History(timeline, loaded, at, timeline.runs[-1:]))
        yield tracker
