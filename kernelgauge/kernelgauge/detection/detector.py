"""Finds the changes in a window."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

import numpy as np

from kernelgauge.detection.findings import Analysis, CellChange, Change, Status
from kernelgauge.detection.recovery import came_back
from kernelgauge.detection.window import MAD_TO_SIGMA, Window

NOISE_FLOOR = 0.005
THRESHOLD = 6


def detect(window: Window) -> Analysis:
    """A median-and-MAD screen with a persistence rule."""
    found: dict[tuple[int, str], list[tuple[CellChange, Status]]] = defaultdict(list)
    noise = np.full(len(window.series), np.nan)
    for column, series in enumerate(window.series):
        usable = np.isfinite(window.values[:, column])
        if window.tainted is not None:
            usable &= ~window.tainted[:, column]
        rows = np.flatnonzero(usable)
        values = window.values[rows, column].astype(float)
        if len(rows) < 3:
            continue
        steps = np.abs(np.diff(values)) / np.maximum(np.abs(values[:-1]), 1e-30)
        noise[column] = max(NOISE_FLOOR, MAD_TO_SIGMA * np.sort(steps)[(len(steps) - 1) // 2] / 2**0.5)
        limit = max(series.min_effect, THRESHOLD * noise[column])
        start = 0
        last: tuple[int, str] | None = None
        for at in np.flatnonzero(steps > limit) + 1:
            before = float(np.median(values[start:at]))
            if abs(values[at] - before) <= limit * abs(before):
                continue
            held = np.abs(values[at : at + 3] - before) > limit * abs(before)
            status: Status = "dismissed" if not held[:2].all() else "confirmed" if held.sum() == 3 else "suspected"
            after, commit = float(values[at]), int(window.commits[rows[at]])
            worse = (after > before) == (series.better == "lower")
            if status == "confirmed":
                start = int(at)
            if last and status != "dismissed" and not worse:
                earlier = found[last][-1][0]
                if came_back(earlier.before, earlier.after, after, series.min_effect):
                    found[last][-1] = replace(earlier, recovered_commit=commit), "recovered"
                    last = None
                    continue
            change = after / before - 1 if before else None
            interval = None if change is None else (change - 3 * noise[column], change + 3 * noise[column])
            cell = CellChange(column, before, after, change, interval, worse, int(rows[at - 1]), int(rows[at]))
            found[commit, series.benchmark].append((cell, status))
            if status == "confirmed":
                last = (commit, series.benchmark) if worse else None
    changes = tuple(_change(window, *key, found[key]) for key in sorted(found))
    first = int(window.commits[0]) if len(window.commits) else 0
    return Analysis(changes, noise, np.zeros(len(window.commits), bool), first)


def _change(window: Window, commit: int, benchmark: str, found: list[tuple[CellChange, Status]]) -> Change:
    order: tuple[Status, ...] = ("confirmed", "recovered", "suspected", "dismissed")
    status = min((status for _, status in found), key=order.index)
    cells = sorted((cell for cell, s in found if s == status), key=lambda c: (not c.worse, -abs(c.change or 0)))
    worst, environments = cells[0], window.environments
    upgraded = environments is not None and environments[worst.base_run] != environments[worst.run]
    return Change(
        benchmark,
        commit,
        int(window.commits[worst.base_run]),
        "regression" if worst.worse else "improvement",
        status,
        "environment" if upgraded else "code",
        tuple(cells),
        worst.recovered_commit,
    )
