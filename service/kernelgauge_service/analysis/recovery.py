"""Recovers alerts that are older than the window. Those inside it are recovered by whatever found them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kernelgauge.detection import came_back
from kernelgauge_service.alerts.cells import AlertCell, leading
from kernelgauge_service.analysis.findings import Finding
from kernelgauge_service.analysis.ledger import Entry, Ledger
from kernelgauge_service.analysis.status import ESTABLISHED, decide_status
from kernelgauge_service.analysis.stretch import Stretch

_RUNS_FOR_A_LEVEL = 8


def recover_older(ledger: Ledger, stretch: Stretch, older: list[Entry], findings: list[Finding]) -> list[Finding]:
    """Update `older`, and return the findings without the cells that merely came back."""
    standing = [entry for entry in older if entry.status in ESTABLISHED]
    _reopen_if_the_fix_is_gone(ledger, stretch, standing)
    for entry in standing:
        if entry.kind == "failure" and entry.status == "confirmed":
            _set_cells(ledger, stretch, entry, [_if_running(stretch, entry, cell) for cell in ledger.cells(entry)])
    remaining = []
    for finding in findings:
        undoing: set[int | None] = set()
        for entry in standing:
            if entry.benchmark == finding.benchmark and "failure" not in (entry.kind, finding.kind):
                undone = _undo(ledger, stretch, entry, finding)
                undoing |= undone if entry.kind == "regression" else set()  # undoing an improvement is news
        if cells := [cell for cell in finding.cells if cell.series_id not in undoing]:
            remaining.append(replace(finding, cells=cells))
    return remaining


def _reopen_if_the_fix_is_gone(ledger: Ledger, stretch: Stretch, entries: list[Entry]) -> None:
    """Its commit was force-pushed away, or its runs were excluded."""
    measured = {run.commit_id for _, run in stretch.rows}

    def is_gone(commit_id: int | None) -> bool:
        position = stretch.position_of(commit_id)
        in_sight = position < 0 or stretch.span.first <= position <= stretch.span.last
        return commit_id is not None and in_sight and commit_id not in measured

    for entry in entries:
        if is_gone(entry.recovered_commit_id):
            cells = ledger.cells(entry)
            reopened = [c._replace(recovered_commit_id=None) if is_gone(c.recovered_commit_id) else c for c in cells]
            ledger.revise(entry, reopened)
            decide_status(entry, "confirmed", reopened, stretch)


def _if_running(stretch: Stretch, entry: Entry, cell: AlertCell) -> AlertCell:
    if cell.recovered_commit_id:
        return cell
    failed_at = stretch.position_of(entry.commit_id)
    if cell.run_id in stretch.row_of_run:
        failed_at = stretch.rows[stretch.row_of_run[cell.run_id]].position
    rows = np.flatnonzero(stretch.ran(cell.cell_id) & (stretch.window.commits > failed_at))
    return cell._replace(recovered_commit_id=stretch.rows[rows[0]].run.commit_id) if len(rows) else cell


def _undo(ledger: Ledger, stretch: Stretch, entry: Entry, finding: Finding) -> set[int | None]:
    """Note the cells that `finding` brings back, and return the series in which it does no more than that."""

    def was_open(commit_id: int | None) -> bool:
        until = finding.commit - 1 if finding.drift else finding.base_commit
        return commit_id is None or stretch.position_of(commit_id) > until

    levels = {cell.series_id: cell.after for cell in finding.cells if cell.worse != (entry.kind == "regression")}
    if not levels or stretch.position_of(entry.commit_id) >= finding.commit or not was_open(entry.recovered_commit_id):
        return set()
    min_effect = stretch.rules.min_effect_of(entry.benchmark)
    cells = ledger.cells(entry)
    still_moved = {cell.series_id: cell for cell in leading(cells) if was_open(cell.recovered_commit_id)}

    def is_back(series_id: int | None, level: float | None) -> bool:
        cell = still_moved[series_id]
        return level is not None and came_back(cell.before, cell.after, level, min_effect)

    undone = {series_id for series_id in still_moved if is_back(series_id, levels.get(series_id))}
    if undone and finding.evidence in ESTABLISHED:
        # A cell that barely made it into the alert may come back with the others by too little to be found alone.
        quiet = {s for s in still_moved.keys() - levels.keys() if is_back(s, _level(stretch, s, finding.commit))}
        back = undone | {series_id for series_id in quiet if not still_moved[series_id].recovered_commit_id}
        fix = stretch.commit_at(finding.commit)
        _set_cells(
            ledger, stretch, entry, [c._replace(recovered_commit_id=fix) if c.series_id in back else c for c in cells]
        )
    return {series_id for series_id in undone if _is_near_before(still_moved[series_id], levels[series_id], min_effect)}


def _is_near_before(cell: AlertCell, level: float, min_effect: float) -> bool:
    """A fix that goes well beyond the old level is an improvement too."""
    return abs(level - cell.before) <= max(min_effect * abs(cell.before), abs(cell.after - cell.before) / 4)


def _level(stretch: Stretch, series_id: int | None, position: int) -> float | None:
    if (column := stretch.column_of(series_id)) is None:
        return None
    window = stretch.window
    usable = (window.commits >= position) & np.isfinite(window.values[:, column])
    if window.tainted is not None:
        usable &= ~window.tainted[:, column]
    return float(np.median(window.values[usable, column][:_RUNS_FOR_A_LEVEL])) if usable.any() else None


def _set_cells(ledger: Ledger, stretch: Stretch, entry: Entry, cells: list[AlertCell]) -> None:
    if cells != ledger.cells(entry):
        ledger.revise(entry, cells)
        decide_status(entry, "confirmed", cells, stretch)
