"""Tells which of a benchmark's alerts a finding is, so that an alert keeps its id while evidence refines it."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from enum import IntEnum

from kernelgauge.detection.alerts import (
    CLOSING,
    AlertCell,
    AlertState,
    CellKey,
    Finding,
    key_of,
    leading,
    outgrows,
    standing,
)
from kernelgauge.detection.history import History
from kernelgauge.detection.thresholds import T


class _Tie(IntEnum):
    """How a finding is related to an alert, the closest first."""

    SAME_COMMIT = 0
    SAME_CELLS = 1  # in ranges that overlap
    SAME_RANGE = 2  # in other cells, such as those that are measured only at night
    NEARBY = 3


class Matcher:
    def __init__(
        self,
        history: History,
        alerts: Sequence[AlertState],
        established: Collection[AlertState],
        doubted: Collection[AlertState],
        min_effect: float,
    ) -> None:
        """`doubted` are the alerts that have lost their runs or their commit."""
        self._history, self._timeline, self._min_effect = history, history.timeline, min_effect
        self._alerts, self._established, self._doubted = alerts, established, doubted
        self._held = {alert: {key_of(cell, self._timeline): cell for cell in alert.cells} for alert in alerts}

    def pair(self, findings: Sequence[Finding]) -> dict[Finding, AlertState]:
        """Each alert goes to one finding at most. Of equals, one that stands comes first, and then the older."""
        candidates = [
            (alert.status == "dismissed", tie, abs(one.commit - self._timeline.position(alert.commit_id)), age, index)
            for age, alert in enumerate(self._alerts)
            for index, one in enumerate(findings)
            if (tie := self._tie(alert, one)) is not None
        ]
        pairs: dict[Finding, AlertState] = {}
        for *_, age, index in sorted(candidates):
            if findings[index] not in pairs and self._alerts[age] not in pairs.values():
                pairs[findings[index]] = self._alerts[age]
        return pairs

    def _tie(self, alert: AlertState, finding: Finding) -> _Tie | None:
        if (alert.kind == "failure") != bool(finding.cells[0].failure):
            return None
        if (alert.cause == "method") != (finding.cause == "method"):
            return None
        if alert.drift or finding.drift:
            return self._tie_of_drifts(alert, finding) if alert.status != "dismissed" else None
        base, commit = map(self._timeline.position, (alert.base_commit_id, alert.commit_id))
        if commit == finding.commit and commit not in (base, finding.base_commit):
            return _Tie.SAME_COMMIT
        if alert in self._doubted:
            return _Tie.NEARBY if self._replaces(finding, alert, base, commit) else None
        held = self._held[alert]
        gaps = [self._gap(held[key], cell) for cell in leading(finding.cells) if (key := self._key(cell)) in held]
        if gaps and min(gaps) < 0:
            return _Tie.SAME_CELLS if alert.status != "dismissed" or commit == finding.commit else None
        if alert.status == "dismissed":
            return None
        if not gaps:
            same_way = (alert.kind == "improvement") != finding.cells[0].worse
            overlaps = max(base, finding.base_commit) < min(commit, finding.commit)
            return _Tie.SAME_RANGE if same_way and overlaps and alert.triage not in CLOSING else None
        is_other = (alert in self._established or alert.triage) and outgrows(
            finding.cells, alert.cells, self._min_effect
        )
        return _Tie.NEARBY if min(gaps) < T.nearby_runs and not is_other else None

    def _tie_of_drifts(self, alert: AlertState, finding: Finding) -> _Tie | None:
        """A drift goes on while it stands, unless a person closed it. A step that explains it takes its place."""
        if not finding.drift:
            return _Tie.NEARBY if finding.confirmed and self.explains(finding.cells[0], alert) else None
        position = self._timeline.position
        stands = standing(alert.cells) or position(alert.recovered_commit_id) >= finding.commit
        closed = alert.triage in CLOSING and finding.base_commit >= position(alert.commit_id)
        same_way = alert.drift and alert.cells[0].worse == finding.cells[0].worse
        return _Tie.SAME_CELLS if same_way and stands and not closed and alert not in self._doubted else None

    def _replaces(self, finding: Finding, alert: AlertState, base: int, commit: int) -> bool:
        """A rebase can put a commit anywhere after its old base, but leaves the size of its change alone."""
        moved = {(cell.cell_id, cell.worse) for cell in finding.cells}
        shared = [cell for cell in alert.cells if (cell.cell_id, cell.worse) in moved]
        near = finding.commit > base and (commit < 0 or finding.base_commit <= commit + T.nearby_runs)
        sizes = ((finding.cells, alert.cells), (shared, finding.cells))
        return bool(shared) and near and not any(outgrows(one, other, self._min_effect) for one, other in sizes)

    def _key(self, cell: AlertCell) -> CellKey:
        return key_of(cell, self._timeline)

    def _gap(self, old: AlertCell, new: AlertCell) -> float:
        """How many observations lie between two changes of a series. It is negative if their ranges overlap."""
        order, history = self._timeline.order, self._history
        earlier, later = sorted((old, new), key=lambda cell: order[cell.run_id])
        if new.failure:
            end = self._timeline.position(earlier.recovered_commit_id)
            overlaps = old.run_id == new.run_id or not 0 <= end <= self._timeline.run(later.run_id).commit
            return -1 if overlaps else math.inf
        if old.run_id == new.run_id or order.get(later.base_run_id, -1) < order[earlier.run_id]:
            return -1
        column = history.column_of(later)
        if column is None:
            return math.inf
        return history.rank(column, later.base_run_id) - history.rank(column, earlier.run_id)

    def explains(self, cell: AlertCell, alert: AlertState) -> bool:
        """Whether a move is the one that the alert has in that cell. A step in the midst of a drift is not."""
        if (old := self._held[alert].get(self._key(cell))) is None or self._gap(old, cell) >= 0:
            return False
        return not alert.drift or min(old.slowdown, cell.slowdown) >= (1 - T.near) * max(old.slowdown, cell.slowdown)

    def is_known(self, cell: AlertCell) -> bool:
        """Whether a suspicion says no more than an established alert does. A faint one amid a drift is part of it."""
        for alert in (alert for alert in self._alerts if alert in self._established):
            old = self._held[alert].get(self._key(cell))
            is_stair = alert.drift and old and old.recovered_commit_id is None and cell.is_faint(self._min_effect)
            if is_stair or self.explains(cell, alert):
                return True
        return False
