"""Finds the changes in a window.

    grid       values on a log scale, by series and time
    baseline   card offsets, environments, noise, strays and disturbed runs
    steps      in each series, and then in each slice of a matrix (tracks, pooling, segmentation, evidence)
    events     a benchmark's steps that belong together, and drifts
    moves      the cells that took part in each
    verdicts   suspected or confirmed, and why (causes, recovery)
    report     one change for each benchmark and commit

Time and memory are O(series × commits), and as much again for each step found.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kernelgauge.detection.baseline import Baseline, learn_baseline
from kernelgauge.detection.drifts import find_drifts
from kernelgauge.detection.events import gather_events
from kernelgauge.detection.findings import Analysis, Change
from kernelgauge.detection.grid import build_grid
from kernelgauge.detection.moves import find_moves
from kernelgauge.detection.pooling import slice_tracks
from kernelgauge.detection.records import concatenate
from kernelgauge.detection.recovery import trace_recoveries
from kernelgauge.detection.report import report
from kernelgauge.detection.steps import find_steps
from kernelgauge.detection.tracks import series_tracks
from kernelgauge.detection.verdicts import judge
from kernelgauge.detection.window import Window

EDGE_SHARE = 0.25  # of a truncated window's commits serve only as a baseline


def detect(window: Window) -> Analysis:
    """Depends on nothing but the window, so neither the order of arrival nor an earlier analysis can matter."""
    commits = np.unique(window.commits).tolist() or [0]
    reliable_from = commits[int(EDGE_SHARE * len(commits)) if window.truncated else 0]
    if not window.usable.any():
        return Analysis((), np.full(len(window.series), np.nan), np.zeros(len(window.commits), bool), reliable_from)
    baseline = learn_baseline(build_grid(window))
    changes = _find_changes(baseline, int(np.searchsorted(baseline.grid.commits, reliable_from)))
    reliable = tuple(change for change in changes if change.commit >= reliable_from)
    return Analysis(reliable, baseline.noise.measured, baseline.disturbed, reliable_from)


def _find_changes(baseline: Baseline, reported_from: int) -> list[Change]:
    grid = baseline.grid
    tracks = series_tracks(baseline)
    steps = find_steps(tracks, baseline.may_start)
    pooled, slices = slice_tracks(baseline, tracks, steps)
    if slices:
        pooled_steps = find_steps(pooled, baseline.may_start)
        steps = concatenate([steps, replace(pooled_steps, track=pooled_steps.track + len(tracks.values))])
        tracks = concatenate([tracks, pooled])

    drifts, drifting = find_drifts(grid, tracks, steps)
    # A slice that moves by half the minimum effect may well hold cells that reach it.
    sizeable = np.abs(steps.size) >= grid.min_effect[tracks.leader[steps.track]] / 2
    events = gather_events(baseline, tracks, steps, np.flatnonzero(sizeable & ~drifting)) + drifts
    if not events:
        return []
    moves = find_moves(baseline, slices, steps, events)
    findings = judge(baseline, steps, events, moves)
    trace_recoveries(baseline, moves, findings, reported_from)
    return report(baseline, moves, findings)
