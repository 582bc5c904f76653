"""Turns the steps, creep and failed cells of a window into findings, and leaves out those that are only reverts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from kernelgauge.detection.alerts import AlertCell, AlertState, CellKey, Finding, key_of, standing, worst_first
from kernelgauge.detection.arrays import Flags
from kernelgauge.detection.creep import Creep
from kernelgauge.detection.detector import Cause, Change
from kernelgauge.detection.history import History
from kernelgauge.detection.lanes import NO_LANE, Run, Timeline
from kernelgauge.detection.thresholds import T


class Claim(NamedTuple):
    """A cell's move, and the change that accounts for it."""

    cell: AlertCell
    owner: Finding | AlertState


def from_steps(history: History, changes: Iterable[Change]) -> Iterator[Finding]:
    """Without the cells that moved too near an edge of the window."""
    for change in changes:
        cells = []
        for column, before, after, size, interval, worse, base_row, row in change.cells:
            if history.first_row[column] <= row <= history.last_row[column]:
                cell = _cell(history, column, history.runs[base_row].id, history.runs[row].id, before, after)
                low, high = interval or (None, None)
                cells.append(cell._replace(worse=worse, change=size, low=low, high=high))
        brief = not change.confirmed and change.runs < T.persistent_runs
        place = (change.benchmark, change.commit, change.base_commit)
        yield Finding(*place, change.confirmed, change.cause, cells, brief=brief)


def from_creep(history: History, creep: Iterable[Creep]) -> Iterator[Finding]:
    sides: dict[tuple[str, bool], list[AlertCell]] = defaultdict(list)
    for column, before, after, base_run, run in creep:
        cell = _cell(history, column, base_run, run, before, after).leading_to(after)
        sides[history.window.series[column].benchmark, cell.worse].append(cell)
    for (benchmark, _), cells in sides.items():
        cells = worst_first(cells)
        base, first = map(history.timeline.run, (cells[0].base_run_id, cells[0].run_id))
        is_code = base.commit < first.commit and not base.environment.differs_from(first.environment)
        cause: Cause = "code" if is_code else "unknown"
        yield Finding(benchmark, first.commit, base.commit, True, cause, cells, drift=True)


def _cell(history: History, column: int, base_run: int, run: int, before: float, after: float) -> AlertCell:
    series = history.window.series[column]
    return AlertCell(
        history.columns.cell_ids[column],
        base_run,
        run,
        worse=(after > before) == (series.better == "lower"),
        series_id=int(history.columns.ids[column]),
        before=before,
        after=after,
        lane=history.lane_names[series.benchmark].get(series.lane),
        revision=series.revision,
    )


def without_reverts(
    history: History, findings: Sequence[Finding], established: Collection[AlertState], min_effect: float
) -> tuple[list[Finding], list[Claim]]:
    """One benchmark's findings without the cells that only came back, and those cells with the changes they undid.

    Undoing an improvement is a regression, unless the improvement was too brief to be believed.
    """
    timeline = history.timeline
    earlier: dict[CellKey, list[Claim]] = defaultdict(list)
    for claim in (Claim(cell, alert) for alert in established for cell in alert.cells if cell.worse):
        earlier[key_of(claim.cell, timeline)].append(claim)
    remaining, reverts = [], []
    fixed: dict[int, set[int]] = defaultdict(set)  # by commit, those whose regressions it undoes
    for finding in sorted(findings, key=lambda one: timeline.order[one.cells[0].run_id]):
        undoing, rest = [], []
        for cell in finding.cells:
            opposite = earlier.get(key_of(cell._replace(worse=not cell.worse), timeline), ())
            if owner := next((owner for old, owner in opposite if _undoes(timeline, cell, old, min_effect)), None):
                undoing.append(Claim(cell, owner))
            else:
                rest.append(cell)
        if len(undoing) >= len(rest):  # in noise, a change and its revert never list quite the same cells
            undoing += [Claim(cell, undoing[0].owner) for cell in rest if cell.is_faint(min_effect)]
            rest = [cell for cell in rest if not cell.is_faint(min_effect)]
        for cell in (cell for cell in rest if finding.brief or cell.worse):
            earlier[key_of(cell, timeline)].append(Claim(cell, finding))
        reverts += undoing if finding.confirmed else []
        fixed[finding.commit] |= {timeline.run(one.cells[0].run_id).commit for cell, one in undoing if not cell.worse}
        finding.cells = rest
        if rest and (finding.confirmed or not _has_passed(finding)):
            remaining.append(finding)
    changes: list[Finding | AlertState] = [*findings, *established]
    return [one for one in remaining if not _gives_back(history, one, fixed[one.commit], changes, min_effect)], reverts


def _gives_back(
    history: History,
    finding: Finding,
    undone: Collection[int],
    changes: Sequence[Finding | AlertState],
    min_effect: float,
) -> bool:
    """A regression often speeds a few shapes up a little. A commit that undoes it is not to blame for losing that."""
    if not (undone and all(cell.is_faint(min_effect) for cell in finding.cells)):
        return False
    timeline, moves = history.timeline, (cell for one in changes for cell in one.cells if not cell.worse)
    gains = {key_of(c._replace(worse=True), timeline) for c in moves if timeline.run(c.run_id).commit in undone}
    lost = sum(key_of(cell, timeline) in gains or _had_gained(history, cell, min(undone)) for cell in finding.cells)
    return 2 * lost >= len(finding.cells)


def _had_gained(history: History, cell: AlertCell, commit: int) -> bool:
    """Whether the series gained half of this loss at that commit. Just under the minimum effect, that is no finding."""
    if not cell.worse or (column := history.column_of(cell)) is None:
        return False
    values, is_since = history.window.values[:, column], history.window.commits >= commit
    before, since = (values[np.isfinite(values) & side] for side in (~is_since, is_since))
    if not (len(before) and len(since)):
        return False
    gain = np.median(before[-T.level_runs :]) - np.median(since[: T.persistent_runs])
    return bool(gain / (cell.after - cell.before) >= 0.5)


def _undoes(timeline: Timeline, cell: AlertCell, old: AlertCell, min_effect: float) -> bool:
    """Whether a move takes its series to where it was before an earlier change, and not well beyond."""
    back_at = timeline.position(old.recovered_commit_id)
    was_standing = back_at < 0 or back_at >= timeline.run(cell.base_run_id).commit - T.nearby_runs
    # Between two revisions of a timer only ratios compare.
    scale = old.scale / cell.scale if old.revision == cell.revision or not old.after else cell.before / old.after
    before, size = old.before * scale, abs(old.after - old.before) * scale
    tolerance = abs(before) * max(min_effect, cell.noise, old.noise)
    left = (cell.after - before) * (1 if old.after > old.before else -1)
    is_back = -max(tolerance, T.near * size) <= left <= min(size / 2, tolerance)
    return is_back and was_standing and timeline.order[old.run_id] < timeline.order[cell.run_id]


def _has_passed(finding: Finding) -> bool:
    """After a slow spell of the machine, noisy cells need not all look back where they were."""
    left = len(standing(finding.cells))
    return not left or (finding.cause == "unknown" and 2 * left < len(finding.cells))


def one_for_each_commit(timeline: Timeline, findings: Sequence[Finding]) -> list[Finding]:
    """Of one benchmark. A commit that helps some cells and hurts others is one regression."""
    groups: dict[object, list[Finding]] = defaultdict(list)
    for one in findings:
        groups[_moment(timeline, _narrowest(one, findings))].append(one)
    leads = []
    for group in groups.values():
        leads.append(lead := max(group, key=lambda one: (one.cells[0].worse, one.confirmed, -one.commit)))
        cells = (cell for one in (*group, lead) for cell in one.cells)
        lead.cells = worst_first({key_of(cell, timeline)[:3]: cell for cell in cells}.values())
    return leads


def _moment(timeline: Timeline, finding: Finding) -> object:
    worst = finding.cells[0]
    place = timeline.run(worst.run_id).round if finding.base_commit == finding.commit else finding.commit
    return place, bool(worst.failure), finding.cause == "method", finding.drift, finding.drift and worst.worse


def _narrowest(finding: Finding, findings: Sequence[Finding]) -> Finding:
    """A step that ends within its range and in which the same series went the same way, or else itself.

    That is one under another revision of the timer, or a confirmed one in another lane that also begins there.
    """
    cells = [] if finding.drift or finding.cells[0].failure else finding.cells
    own = {(cell.series_id, cell.worse): cell for cell in cells}
    for one in (one for one in findings if finding.base_commit < one.commit < finding.commit and not one.drift):
        pairs = [(cell, twin) for cell in one.cells if (twin := own.get((cell.series_id, cell.worse)))]
        within = one.confirmed and finding.base_commit <= one.base_commit < one.commit
        if any(within if a.lane != b.lane else (a.revision, a.scale) != (b.revision, b.scale) for a, b in pairs):
            return one
    return finding


class Attempts(NamedTuple):
    """The rows of a window in which one cell, or one captured script, failed or worked."""

    benchmark: str
    failed: Mapping[int, str]  # the status, by row
    worked: Flags

    def rows(self, history: History, lane: int) -> list[int]:
        """Without the passes of laxer checks between two wrong results, as in a pool that is half upgraded."""
        runs, tried = history.runs, sorted({*self.failed, *np.flatnonzero(self.worked).tolist()})
        tried = [row for row in tried if runs[row].lane == lane]
        spells = [list(rows) for _, rows in groupby(tried, self.failed.get)]
        for before, rows, after in zip(spells, spells[1:], spells[2:], strict=False):
            ends = [runs[row] for row in (*before[-1:], after[0]) if self.failed.get(row) == "incorrect"]
            if len(ends) == 2 and all(self.worked[row] and _is_laxer(runs[row], end) for row in rows for end in ends):
                rows.clear()
        return [row for rows in spells for row in rows]

    def ends(self, status: str, first: Run, row: int, run: Run) -> bool:
        """Whether a later run ends a failure. A repeat that works undoes a crash, but a wrong result is no accident."""
        return row not in self.failed and not (status == "incorrect" and _is_repeat(first, run))


class _Episode(NamedTuple):
    first: Run
    base: Run
    confirmed: bool
    cause: Cause
    cell: AlertCell


def find_failures(history: History, attempts: Mapping[int, Attempts]) -> list[Finding]:
    """One for each benchmark and commit. A cell that is measured less often joins one that began within its range.

    What only a change of method brought out stays apart, since that notifies nobody.
    """
    episodes: dict[tuple[str, bool], list[_Episode]] = defaultdict(list)
    for cell_id, tried in attempts.items():
        for lane in {history.runs[row].lane for row in tried.failed} - {NO_LANE}:
            for wrong in (False, True):
                for one in _episodes(history, cell_id, tried, tried.rows(history, lane), wrong):
                    episodes[tried.benchmark, one.cause == "method"].append(one)
    findings = []
    for (benchmark, _), found in episodes.items():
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


def _episodes(history: History, cell_id: int, tried: Attempts, rows: list[int], wrong: bool) -> Iterator[_Episode]:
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
        if wrong and own[0] and _is_laxer(base, first):  # that run may have overlooked it
            passed = (runs[row] for row in reversed(rows[: own[0]]) if row not in tried.failed)
            base = next((run for run in passed if not _is_laxer(run, first)), base)
        flaky = bool(own[0]) and _is_repeat(base, first) and base.round == first.round
        if confirmed or (own[0] == len(rows) - 1 and not flaky):
            elsewhere = [runs[row] for row in np.flatnonzero(tried.worked) if runs[row].lane != first.lane]
            upgraded = any(run.environment.differs_from(first.environment) for run in ([base] if own[0] else elsewhere))
            # A revised method calls a kernel in other ways, so a crash may be its doing too.
            is_code = base.commit < first.commit and not first.environment.is_revision_of(base.environment)
            cause: Cause = "environment" if upgraded else "code" if is_code else "unknown"
            cause = "method" if wrong and own[0] and _is_laxer(base, first) else cause
            cell = AlertCell(cell_id, base.id, first.id, failure=min(statuses.values()))  # an error before a timeout
            yield _Episode(first, base, confirmed, cause, cell._replace(lane=_lane_name(history, tried, first)))


def _has(tried: Attempts, row: int, wrong: bool) -> bool:
    return row in tried.failed and (tried.failed[row] == "incorrect") == wrong


def _is_laxer(one: Run, other: Run) -> bool:
    return one.environment.is_laxer_than(other.environment)


def _is_repeat(one: Run, other: Run) -> bool:
    return one.commit == other.commit and not one.environment.differs_from(other.environment)


def _run_before(history: History, run: Run) -> Run:
    """For a cell that fails from its first run on: the last run of an earlier commit that would have tried it.

    That is one with much the same series. A quick run in between does not clear its commit of a nightly cell's failure.
    """
    measured, earlier = np.isfinite(history.unsplit.values), history.unsplit.commits < run.commit
    shared = (measured[earlier] & measured[history.row(run.id)]).sum(1)
    if shared.any():
        return history.runs[int(np.flatnonzero(shared >= T.coverage * shared.max())[-1])]
    before = reversed(history.timeline.runs[: history.timeline.order[run.id]])
    return next((other for other in before if other.commit < run.commit), run)


def _lane_name(history: History, tried: Attempts, run: Run) -> str | None:
    return history.names_of({history.runs[row].lane for row in [*tried.failed, *np.flatnonzero(tried.worked)]}).get(
        run.lane
    )
