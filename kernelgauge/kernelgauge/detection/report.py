"""Turns findings into changes: one for each benchmark and commit, in the window's own terms."""

from __future__ import annotations

import math
from collections import defaultdict

import numpy as np

from kernelgauge.detection.baseline import Baseline
from kernelgauge.detection.findings import CellChange, Change, Status
from kernelgauge.detection.moves import Moves
from kernelgauge.detection.verdicts import Finding


def report(baseline: Baseline, moves: Moves, findings: list[Finding]) -> list[Change]:
    commits = baseline.grid.commits.tolist()
    recovered = {move: commits[column] for finding in findings for move, column in finding.recovered.items()}
    cells = _cells(baseline, moves, recovered)
    sizes, bases = np.abs(moves.size).tolist(), moves.base.tolist()
    together: dict[tuple[int, str], list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.shown and finding.moves:
            benchmark = baseline.grid.window.series[cells[finding.moves[0]].series].benchmark
            together[commits[finding.event.column], benchmark].append(finding)

    changes = []
    for (commit, benchmark), group in sorted(together.items()):
        lead = max(group, key=lambda finding: (_status(finding) != "dismissed", finding.worse, finding.confirmed))
        status = _status(lead)
        ranked = sorted((finding is not lead, -sizes[move], move) for finding in group for move in finding.moves)
        listed: dict[int, CellChange] = {}
        for _, _, move in ranked:
            listed.setdefault(cells[move].series, cells[move])
        changes.append(
            Change(
                benchmark=benchmark,
                commit=commit,
                base_commit=commits[max(bases[move] for move in lead.moves)],
                kind="regression" if lead.worse else "improvement",
                status=status,
                cause=lead.cause,
                cells=tuple(listed.values()),
                recovered_commit=commits[max(lead.recovered.values())] if status == "recovered" else None,
                drift=lead.event.drift,
            )
        )
    return changes


def _status(finding: Finding) -> Status:
    if len(finding.recovered) == len(finding.moves):
        return "recovered" if finding.confirmed else "dismissed"
    if finding.confirmed:
        return "confirmed"
    # After a slow spell, noisy cells need not all look back where they were.
    passed = finding.cause == "unknown" and 2 * len(finding.recovered) > len(finding.moves)
    return "dismissed" if passed else "suspected"


def _cells(baseline: Baseline, moves: Moves, recovered: dict[int, int]) -> list[CellChange]:
    grid, series = baseline.grid, moves.series
    margin = baseline.noise.margin[series] * np.sqrt(moves.weight)
    columns = (
        series,
        grid.scale.restore(series, moves.before),
        grid.scale.restore(series, moves.after),
        grid.scale.relative_change(series, moves.before, moves.after),
        *grid.scale.interval(series, moves.before, moves.after, margin),
        moves.size > 0,
        grid.runs[series, moves.base],
        grid.runs[series, moves.first],
    )
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [
        CellChange(index, before, after, None, None, worse, base_run, run, recovered.get(move))
        if math.isnan(change)
        else CellChange(index, before, after, change, (low, high), worse, base_run, run, recovered.get(move))
        for move, (index, before, after, change, low, high, worse, base_run, run) in enumerate(rows)
    ]
