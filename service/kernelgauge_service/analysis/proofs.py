"""How what agents have measured outweighs what history suggests. It is applied at every analysis, and so it lasts."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

import numpy as np
from sqlalchemy import Connection, select

from kernelgauge.detection import Cause, Status, came_back
from kernelgauge_service.alerts.cells import AlertCell
from kernelgauge_service.alerts.tables import alerts
from kernelgauge_service.analysis.findings import Finding
from kernelgauge_service.analysis.stretch import Stretch
from kernelgauge_service.investigations.models import Verdict
from kernelgauge_service.investigations.tables import investigations

_RUNS_TO_OVERRULE = 2


@dataclass(frozen=True)
class Proof:
    verdict: Verdict
    good_commit_id: int
    bad_commit_id: int
    ended_at: datetime | None

    def covers(self, finding: Finding, stretch: Stretch) -> bool:
        """A reproduced change stays where it was measured. The other verdicts are about history's commit."""
        good, bad = self._range(stretch)
        return 0 <= good < bad if self.verdict == "code" else bad == finding.commit

    def weigh(self, evidence: Status, finding: Finding, stretch: Stretch) -> Status:
        if self.verdict in ("code", "environment"):
            return "recovered" if evidence == "recovered" else "confirmed"
        overruled = self.verdict == "cleared" or self._was_seen_again(finding, stretch)
        return evidence if overruled and evidence != "suspected" else "dismissed"

    def cause(self, supposed: Cause) -> Cause:
        if self.verdict == "code" or self.verdict == "environment":
            return self.verdict
        return "unknown" if supposed == "code" else supposed

    def place(self, base: int, commit: int, stretch: Stretch) -> tuple[int, int]:
        """In place of history's positions. Runs posted later can still narrow a range."""
        good, bad = self._range(stretch)
        base, commit = max(good, base), min(bad, commit)
        return (base, commit) if base < commit else (good, bad)

    def outlasts(self, benchmark: str, cells: list[AlertCell], stretch: Stretch) -> bool:
        """Whether the change stands though history no longer shows it, as when it was fixed after a single run."""
        worst = cells[0]
        if self.verdict not in ("code", "environment") or min(self._range(stretch)) < 0:
            return False
        columns = stretch.columns_of_cell.get(worst.cell_id, ())
        still_counts = not set(columns).isdisjoint(stretch.columns_of_benchmark.get(benchmark, ()))
        still_counts |= not columns and worst.cell_id in stretch.scripts
        large = worst.change is None or abs(worst.change) >= stretch.rules.min_effect_of(benchmark)
        return worst.run_id in stretch.row_of_run and still_counts and large

    def _range(self, stretch: Stretch) -> tuple[int, int]:
        return stretch.position_of(self.good_commit_id), stretch.position_of(self.bad_commit_id)

    def _was_seen_again(self, finding: Finding, stretch: Stretch) -> bool:
        """What an agent took for noise is none if later runs, perhaps on another host, keep showing it."""
        later = [
            row
            for row, is_back in _later_runs(finding.benchmark, finding.cells[0], finding.commit, stretch)
            if not is_back and self.ended_at and stretch.rows[row].run.received_at > self.ended_at
        ]
        return len(later) >= _RUNS_TO_OVERRULE


def load_proofs(connection: Connection, gpu_id: int) -> dict[str, Proof]:
    query = select(*investigations.c["alert_id", "verdict", "good_commit_id", "bad_commit_id", "ended_at"])
    query = query.join_from(investigations, alerts).where(
        alerts.c.gpu_id == gpu_id, investigations.c.verdict.is_not(None)
    )
    return {row[0]: Proof(*row[1:]) for row in connection.execute(query)}


def with_returns(benchmark: str, cells: list[AlertCell], stretch: Stretch) -> list[AlertCell]:
    """The cells of a proven change that history has dropped, each with the commit at which it came back."""

    def checked(cell: AlertCell) -> AlertCell:
        if cell.run_id not in stretch.row_of_run:
            return cell
        after = stretch.rows[stretch.row_of_run[cell.run_id]].position + 1
        later = _later_runs(benchmark, cell, after, stretch)
        back = [row for row, is_back in later if is_back]
        enough = len(back) >= (1 if cell.failure else _RUNS_TO_OVERRULE) and 2 * len(back) > len(later)
        return cell._replace(recovered_commit_id=stretch.rows[back[0]].run.commit_id) if enough else cell

    return [cell if cell.recovered_commit_id else checked(cell) for cell in cells]


def _later_runs(benchmark: str, cell: AlertCell, position: int, stretch: Stretch) -> list[tuple[int, bool]]:
    """The rows from `position` on in which the cell gave a value, and whether that was the old one."""
    window = stretch.window
    rows = np.flatnonzero(stretch.ran(cell.cell_id) & (window.commits >= position)).tolist()
    if (column := stretch.column_of(cell.series_id)) is None:
        return [(row, True) for row in rows if cell.failure]
    least = stretch.rules.min_effect_of(benchmark)
    return [
        (row, came_back(cell.before, cell.after, float(window.values[row, column]), least))
        for row in rows
        if np.isfinite(window.values[row, column]) and (window.tainted is None or not window.tainted[row, column])
    ]
