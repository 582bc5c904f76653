"""Finds the cells that crash, hang or are wrong."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from kernelgauge.detection.alerts import AlertCell, Finding
from kernelgauge.detection.detector import Cause
from kernelgauge.detection.history import History
from kernelgauge.detection.lanes import NO_LANE, Run
from kernelgauge.detection.window import Flags


class Tries(NamedTuple):
    """What became of one cell, or one captured script, in the rows of a window."""

    benchmark: str
    failed: Mapping[int, str]  # the status, by row
    worked: Flags

    def rows(self, history: History, lane: int) -> list[int]:
        tried = sorted({*self.failed, *np.flatnonzero(self.worked).tolist()})
        return [row for row in tried if history.runs[row].lane == lane]

    def ends(self, status: str, first: Run, row: int, run: Run) -> bool:
        """Whether a later run ends a failure. A repeat that works undoes a crash, but a wrong result is no accident."""
        return row not in self.failed and not (status == "incorrect" and _is_repeat(first, run))


class _Episode(NamedTuple):
    first: Run
    base: Run
    confirmed: bool
    cause: Cause
    cell: AlertCell


def find_failures(history: History, tries: Mapping[int, Tries]) -> list[Finding]:
    """One for each benchmark and commit. A cell that is measured less often joins one that began within its range."""
    episodes: dict[str, list[_Episode]] = defaultdict(list)
    for cell_id, tried in tries.items():
        for lane in {history.runs[row].lane for row in tried.failed} - {NO_LANE}:
            for wrong in (False, True):
                episodes[tried.benchmark] += _episodes(history, cell_id, tried, tried.rows(history, lane), wrong)
    findings = []
    for benchmark, found in episodes.items():
        groups: list[list[_Episode]] = []
        for one in sorted(found, key=lambda one: (one.first.commit, one.first.round, -one.base.commit)):
            lead = groups[-1][0].first if groups else None
            if lead and (one.base.commit < lead.commit or one.first.round == lead.round):
                groups[-1].append(one)
            else:
                groups.append([one])
        for group in groups:
            causes, (first, base, *_) = {one.cause for one in group}, group[0]
            cause: Cause = "code" if "code" in causes else group[0].cause
            confirmed, cells = any(one.confirmed for one in group), [one.cell for one in group]
            findings.append(Finding(benchmark, first.commit, base.commit, confirmed, cause, cells))
    return findings


def _episodes(history: History, cell_id: int, tried: Tries, rows: list[int], wrong: bool) -> Iterator[_Episode]:
    """A cell's wrong results, or its crashes and timeouts, between two runs where it worked."""
    runs, start = history.runs, 0
    while own := [at for at in range(start, len(rows)) if _has(tried, rows[at], wrong)][:1]:
        first, status = runs[rows[own[0]]], tried.failed[rows[own[0]]]
        ends = (at for at in range(own[0], len(rows)) if tried.ends(status, first, rows[at], runs[rows[at]]))
        start = next(ends, len(rows))
        statuses = {row: tried.failed[row] for row in rows[own[0] : start] if _has(tried, row, wrong)}
        # A crash or a timeout can be the machine's fault, so it must happen twice.
        confirmed = wrong or len(statuses) > 1
        base = runs[rows[own[0] - 1]] if own[0] else _run_before(history, first)
        flaky = bool(own[0]) and _is_repeat(base, first) and base.round == first.round
        if confirmed or (own[0] == len(rows) - 1 and not flaky):
            elsewhere = [runs[row] for row in np.flatnonzero(tried.worked) if runs[row].lane != first.lane]
            upgraded = any(run.environment.differs_from(first.environment) for run in ([base] if own[0] else elsewhere))
            cause: Cause = "environment" if upgraded else "code" if base.commit < first.commit else "unknown"
            cell = AlertCell(cell_id, base.id, first.id, failure=min(statuses.values()))  # an error before a timeout
            yield _Episode(first, base, confirmed, cause, cell._replace(lane=_lane_name(history, tried, first)))


def _has(tried: Tries, row: int, wrong: bool) -> bool:
    return row in tried.failed and (tried.failed[row] == "incorrect") == wrong


def _is_repeat(one: Run, other: Run) -> bool:
    return one.commit == other.commit and not one.environment.differs_from(other.environment)


def _run_before(history: History, run: Run) -> Run:
    """The last run of an earlier commit, for a cell that fails from its first run on."""
    earlier = reversed(history.timeline.runs[: history.timeline.order[run.id]])
    return next((other for other in earlier if other.commit < run.commit), run)


def _lane_name(history: History, tried: Tries, run: Run) -> str | None:
    return history.names_of({history.runs[row].lane for row in [*tried.failed, *np.flatnonzero(tried.worked)]}).get(
        run.lane
    )
