"""One branch's alerts on one GPU model, as they are revised in memory."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field, fields

from sqlalchemy import Connection, select

from kernelgauge.detection import Cause, Status
from kernelgauge_service.alerts.cells import AlertCell, load_cells
from kernelgauge_service.alerts.models import AlertKind
from kernelgauge_service.alerts.tables import alerts
from kernelgauge_service.analysis.proofs import load_proofs


@dataclass(eq=False)
class Entry:
    """The columns of an alert that judging decides."""

    benchmark: str
    branch: str
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    kind: AlertKind = "regression"
    status: Status = "suspected"
    commit_id: int = 0
    base_commit_id: int = 0
    recovered_commit_id: int | None = None
    superseded_by: str | None = None
    cause: Cause = "unknown"
    drift: bool = False
    change: float | None = None
    summary: str = ""
    series_id: int | None = None
    cell_count: int = 0

    @property
    def verdict(self) -> tuple[object, ...]:
        """What a reader would call news if it changed."""
        commit_ids = (self.commit_id, self.base_commit_id, self.recovered_commit_id)
        return self.kind, self.status, self.superseded_by, self.cause, *commit_ids


class Ledger:
    """Cells are loaded only when asked for: most alerts are too old to matter to a run."""

    def __init__(self, connection: Connection, gpu_id: int, branch: str, former_names: list[str]) -> None:
        self.gpu_id = gpu_id
        self.branch = branch
        self._connection = connection
        columns = alerts.c[tuple(column.name for column in fields(Entry))]
        of_branch = (alerts.c.gpu_id == gpu_id, alerts.c.branch.in_([branch, *former_names]))
        query = select(*columns, alerts.c.confirmed_at.is_not(None)).where(*of_branch)
        rows = connection.execute(query.order_by(alerts.c.created_at, alerts.c.id)).all()
        self.entries = [Entry(*row[:-1]) for row in rows]
        self.once_confirmed = {row.id for row in rows if row[-1]}
        self.stored_verdicts = {entry.id: entry.verdict for entry in self.entries}
        self.proofs = load_proofs(connection, gpu_id)
        self.revised: dict[Entry, None] = {}
        self._cells: dict[Entry, list[AlertCell]] = {}
        for entry in self.entries:
            if entry.branch != branch:
                entry.branch = branch
                self.revise(entry)

    def add(self, benchmark: str) -> Entry:
        self.entries.append(entry := Entry(benchmark, self.branch))
        self._cells[entry] = []
        return entry

    def cells(self, entry: Entry) -> list[AlertCell]:
        if entry not in self._cells:
            self._cells[entry] = load_cells(self._connection, entry.id)
        return self._cells[entry]

    def revise(self, entry: Entry, cells: list[AlertCell] | None = None) -> None:
        """Mark the entry as due to be saved."""
        self._cells[entry] = self.cells(entry) if cells is None else cells
        self.revised[entry] = None

    def overlap(self, entry: Entry, cells: list[AlertCell]) -> int:
        return len({cell.key for cell in self.cells(entry)}.intersection(cell.key for cell in cells))
