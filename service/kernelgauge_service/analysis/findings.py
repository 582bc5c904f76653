"""What a window shows, before it is matched with the alerts that exist."""

from __future__ import annotations

import math
from dataclasses import dataclass

from kernelgauge.detection import Cause, CellChange, Change, Status, detect
from kernelgauge_service.alerts.cells import AlertCell
from kernelgauge_service.alerts.models import AlertKind
from kernelgauge_service.analysis.stretch import Stretch


@dataclass(frozen=True)
class Finding:
    """Commits are positions on the branch."""

    benchmark: str
    commit: int
    base_commit: int
    evidence: Status
    cause: Cause
    cells: list[AlertCell]  # worst first
    recovered_commit: int | None = None
    drift: bool = False

    @property
    def kind(self) -> AlertKind:
        if self.cells[0].failure:
            return "failure"
        return "regression" if any(cell.worse for cell in self.cells) else "improvement"


def find_changes(stretch: Stretch) -> tuple[list[Finding], int]:
    """The changes that stand, and the position from which they are complete."""
    if not stretch.window.values.size:
        return [], stretch.span.first
    analysis = detect(stretch.window)
    findings = (_finding(stretch, change) for change in analysis.changes if change.status != "dismissed")
    return [finding for finding in findings if finding.cells], analysis.reliable_from if stretch.span.first else 0


def _finding(stretch: Stretch, change: Change) -> Finding:
    series = stretch.data.columns.series
    cells = [
        _cell(stretch, cell)
        for cell in change.cells
        if not stretch.rules.is_comparison_only(change.benchmark, series[cell.series].provider)
    ]
    return Finding(
        change.benchmark,
        change.commit,
        change.base_commit,
        change.status,
        change.cause,
        cells,
        change.recovered_commit,
        bool(change.drift),
    )


def _cell(stretch: Stretch, cell: CellChange) -> AlertCell:
    low, high = cell.interval or (None, None)
    return AlertCell(
        cell_id=stretch.data.columns.cell_ids[cell.series],
        base_run_id=stretch.rows[cell.base_run].run.id,
        run_id=stretch.rows[cell.run].run.id,
        worse=bool(cell.worse),
        recovered_commit_id=None if cell.recovered_commit is None else stretch.commit_at(cell.recovered_commit),
        series_id=int(stretch.data.columns.ids[cell.series]),
        before=float(cell.before),
        after=float(cell.after),
        change=_finite(cell.change),
        low=_finite(low),
        high=_finite(high),
    )


def _finite(number: float | None) -> float | None:
    return float(number) if number is not None and math.isfinite(number) else None
