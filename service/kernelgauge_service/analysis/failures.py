"""Finds cells and scripts that ran and then began to crash, hang or be wrong."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection, select

from kernelgauge.document import FAILED_STATUSES
from kernelgauge_service.alerts.cells import AlertCell
from kernelgauge_service.analysis.findings import Finding
from kernelgauge_service.analysis.stretch import Stretch
from kernelgauge_service.storage.bulk import rows_among
from kernelgauge_service.storage.tables import outcomes


@dataclass(frozen=True)
class _Episode:
    """One cell's failures between two commits where it ran."""

    commit: int
    base_commit: int
    confirmed: bool
    cell: AlertCell


def find_failures(connection: Connection, stretch: Stretch) -> list[Finding]:
    episodes: dict[str, list[_Episode]] = defaultdict(list)
    for cell_id, statuses in _failed_rows(connection, stretch).items():
        if columns := stretch.columns_of_cell.get(cell_id):
            series = stretch.data.columns.series[columns[0]]
            if not stretch.rules.is_comparison_only(series.benchmark, series.provider):
                episodes[series.benchmark].extend(_episodes(stretch, cell_id, statuses))
        elif script := stretch.scripts.get(cell_id):
            episodes[script.benchmark].extend(_episodes(stretch, cell_id, statuses))
    return [_finding(stretch, name, group) for name, found in episodes.items() for group in _groups(found)]


def _failed_rows(connection: Connection, stretch: Stretch) -> dict[int, dict[int, str]]:
    """By cell, the status in each row where it failed. A neighbour may have taken a tainted cell's memory or time."""
    counts = outcomes.c.status.in_(FAILED_STATUSES) & outcomes.c.tainted.is_(None)
    query = select(*outcomes.c["cell_id", "run_id", "status"]).where(counts)
    failed: dict[int, dict[int, str]] = defaultdict(dict)
    for cell_id, run_id, status in rows_among(connection, query, outcomes.c.run_id, stretch.row_of_run):
        failed[cell_id][stretch.row_of_run[run_id]] = status
    return dict(sorted(failed.items()))


def _episodes(stretch: Stretch, cell_id: int, statuses: dict[int, str]) -> Iterator[_Episode]:
    """A commit where any repeat ran counts as working, and a run that leaves the cell out says nothing."""
    good_rows = np.flatnonzero(stretch.ran(cell_id))
    good = {stretch.rows[row].position for row in good_rows.tolist()}
    bad_rows = [row for row in sorted(statuses) if stretch.rows[row].position not in good]
    gaps: dict[int, list[int]] = defaultdict(list)
    for row, following in zip(bad_rows, good_rows.searchsorted(bad_rows).tolist(), strict=True):
        gaps[following].append(row)
    for following, rows in gaps.items():
        # A crash or a timeout can be the machine's fault, so it must happen twice. A wrong result cannot.
        confirmed = len(rows) > 1 or statuses[rows[0]] == "incorrect"
        fixed = stretch.rows[good_rows[following]].run.commit_id if following < len(good_rows) else None
        if following and (confirmed or fixed is None):
            base, first = stretch.rows[good_rows[following - 1]], stretch.rows[rows[0]]
            cell = AlertCell(cell_id, base.run.id, first.run.id, recovered_commit_id=fixed, failure=statuses[rows[0]])
            yield _Episode(first.position, base.position, confirmed, cell)


def _groups(episodes: list[_Episode]) -> list[list[_Episode]]:
    """One group a commit. A cell that is measured less often joins a failure that began within its range."""
    groups: list[list[_Episode]] = []
    for episode in sorted(episodes, key=lambda episode: (episode.commit, -episode.base_commit)):
        if groups and episode.base_commit < groups[-1][0].commit:
            groups[-1].append(episode)
        else:
            groups.append([episode])
    return groups


def _finding(stretch: Stretch, benchmark: str, group: list[_Episode]) -> Finding:
    first = group[0]
    before, after = (stretch.data.environments[run_id] for run_id in (first.cell.base_run_id, first.cell.run_id))
    return Finding(
        benchmark,
        first.commit,
        first.base_commit,
        "confirmed" if any(episode.confirmed for episode in group) else "suspected",
        "code" if before == after else "environment",
        [episode.cell for episode in group],
    )
