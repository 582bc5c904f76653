"""Brings a branch's alerts in line with one window.

A suspected alert is whatever the window shows. A confirmed one is established: a window that no longer finds it
changes nothing. Its range narrows and its cells recover, and it is dismissed only if its evidence is taken away.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from kernelgauge.detection.alerts import (
    ESTABLISHED,
    AlertCell,
    AlertState,
    Dismissal,
    Finding,
    LastMeasured,
    Proof,
    key_of,
    kind_of,
    leading,
    standing,
    worst_first,
)
from kernelgauge.detection.creep import Levels, find_creep
from kernelgauge.detection.detector import detect
from kernelgauge.detection.findings import (
    Attempts,
    Claim,
    find_failures,
    from_creep,
    from_steps,
    one_for_each_commit,
    without_reverts,
)
from kernelgauge.detection.history import History
from kernelgauge.detection.lanes import NO_LANE, Schedule
from kernelgauge.detection.matching import Matcher
from kernelgauge.detection.recovery import Recovery
from kernelgauge.detection.thresholds import T
from kernelgauge.detection.window import DEFAULT_MIN_EFFECT


@dataclass(frozen=True)
class Policy:
    """The parts of a project's settings and branches that decide which changes count."""

    min_effect: Callable[[str], float] = lambda _: DEFAULT_MIN_EFFECT
    ignored_cells: Collection[int] = ()  # of providers that are only for comparison
    own_from: int = 0  # the first commit that the branch does not inherit
    excluded_runs: Collection[int] = ()

    def counts(self, benchmark: str, cell: AlertCell) -> bool:
        large = cell.change is None or round(abs(cell.change), 5) >= self.min_effect(benchmark)
        return large and cell.cell_id not in self.ignored_cells


@dataclass
class Tracker:
    alerts: list[AlertState]  # oldest first
    levels: Levels
    policy: Policy = field(default_factory=Policy)
    revised: dict[AlertState, None] = field(default_factory=dict)  # those that any window has looked at
    # By series id, the confirmed changes in the last window that had any. Ignored cells have theirs too.
    # Each lasts from its base run to its run, which for a step are one.
    confirmed: dict[int, list[AlertCell]] = field(default_factory=dict)

    def judge(self, history: History, attempts: Mapping[int, Attempts] | None = None) -> list[AlertState]:
        """Returns the alerts whose cells or commits the window set. `attempts` are the cells to judge failures of."""
        findings = find_failures(history, attempts or {})
        if baseline := history.baseline:
            changes = detect(baseline)
            creep, self.levels = find_creep(history, baseline, changes, self.levels)
            findings += [*from_steps(history, changes), *from_creep(history, creep)]
        confirmed = defaultdict(list)
        for finding in (finding for finding in findings if finding.confirmed):
            for cell in finding.cells:
                if cell.series_id:
                    confirmed[cell.series_id].append(cell if finding.drift else cell._replace(base_run_id=cell.run_id))
        self.confirmed.update(confirmed)
        for finding in findings:
            finding.cells = [cell for cell in finding.cells if self.policy.counts(finding.benchmark, cell)]
        return _Revision(self, history, attempts or {}).apply([finding for finding in findings if finding.cells])


class _Revision:
    """Applies one window's findings to the alerts."""

    def __init__(self, tracker: Tracker, history: History, attempts: Mapping[int, Attempts]) -> None:
        self._tracker, self._history, self._attempts = tracker, history, attempts
        self._timeline, self._position, self._policy = history.timeline, history.timeline.position, tracker.policy
        self._established: set[AlertState] = set()
        self._doubts: dict[AlertState, Dismissal] = {}  # why an alert that is not found again will be dismissed
        self._set: dict[AlertState, None] = {}

    def apply(self, findings: list[Finding]) -> list[AlertState]:
        alerts = self._concerned(findings)
        for alert in (alert for alert in alerts if alert.status != "dismissed"):
            self._check_evidence(alert)
        changes: list[Finding | AlertState] = [*findings, *(alert for alert in alerts if alert in self._established)]
        self._recovery = Recovery(self._history, self._attempts, (cell for one in changes for cell in one.cells))
        for one in changes:
            one.cells = self._recovery.follow(one.cells)

        by_benchmark: dict[str, tuple[list[AlertState], list[Finding]]] = defaultdict(lambda: ([], []))
        for alert in alerts:
            by_benchmark[alert.benchmark][0].append(alert)
        for finding in findings:
            by_benchmark[finding.benchmark][1].append(finding)
        for benchmark, (own, found) in by_benchmark.items():
            self._reconcile(own, found, self._policy.min_effect(benchmark))
        for alert in dict.fromkeys([*alerts, *self._set]):
            self._conclude(alert)
        return list(self._set)

    def _concerned(self, findings: Sequence[Finding]) -> list[AlertState]:
        """The alerts that this window can say something about."""
        history = self._history
        present = {one.benchmark for one in history.stored_columns.series} | {
            t.benchmark for t in self._attempts.values()
        }
        found, slower = {one.benchmark for one in findings}, {one.benchmark for one in findings if one.cells[0].worse}
        start = history.runs[0].commit if history.runs else 0

        def is_concerned(alert: AlertState) -> bool:
            commits = [self._position(one) for one in (alert.commit_id, alert.recovered_commit_id) if one is not None]
            if alert.status == "dismissed":
                return alert.benchmark in found and commits[0] >= start
            may_end = alert.kind != "improvement" or alert.drift or alert.benchmark in slower
            stands = alert.status == "suspected" or (alert.status == "confirmed" and may_end)
            return min(commits) < 0 or (alert.benchmark in present and (stands or max(commits) >= start))

        return list(filter(is_concerned, self._tracker.alerts))

    def _check_evidence(self, alert: AlertState) -> None:
        """Take from the alert the cells that no longer count, and note whether it is established or in doubt."""
        timeline, excluded = self._timeline, self._policy.excluded_runs
        pairs = {(cell.base_run_id, cell.run_id) for cell in alert.cells}
        runs = {run for ends in pairs for run in ends}
        present = {run for run in runs if run in timeline.order and timeline.run(run).lane != NO_LANE}
        measured = [cell for cell in alert.cells if cell.base_run_id in present and cell.run_id in present]
        kept = [cell for cell in measured if self._policy.counts(alert.benchmark, cell)]
        if self._position(alert.commit_id) < 0:
            self._doubts[alert] = "left the branch"
        elif not measured or kind_of(measured) != alert.kind:
            self._doubts[alert] = "left the branch" if runs.isdisjoint(excluded) else "excluded"
        elif not kept or kind_of(kept) != alert.kind:
            self._doubts[alert] = "settings"
        elif alert.kind != "failure" and runs == present and all(timeline.are_side_by_side(*ends) for ends in pairs):
            self._doubts[alert] = "not borne out"
        else:
            if len(kept) < len(alert.cells):
                self._set[alert] = None
            gone = {one for one in {cell.recovered_commit_id for cell in kept} if one and self._position(one) < 0}
            alert.cells = [c._replace(recovered_commit_id=None) if c.recovered_commit_id in gone else c for c in kept]
            proven = alert.proof and alert.proof.verdict in ("code", "environment")
            if proven or (alert.status in ESTABLISHED and not (excluded and self._has_one_run(kept[0]))):
                self._established.add(alert)

    def _has_one_run(self, cell: AlertCell) -> bool:
        column = self._history.column_of(cell)
        return column is not None and self._history.rank(column, cell.run_id) == self._history.ranks[-1, column]

    def _reconcile(self, alerts: list[AlertState], findings: list[Finding], min_effect: float) -> None:
        """Of one benchmark: give each finding the alert that stood for it, or a new one, and see to those left."""
        if not findings:
            for alert in (alert for alert in alerts if alert.status != "dismissed" and alert not in self._established):
                self._dismiss(alert, None)
            return
        remaining, claims = without_reverts(self._history, findings, self._established.intersection(alerts), min_effect)
        remaining = [
            one for one in one_for_each_commit(self._timeline, remaining) if one.commit >= self._policy.own_from
        ]
        matcher = Matcher(self._history, alerts, self._established, self._doubts, min_effect)
        pairs = matcher.pair(remaining)
        for finding in remaining:
            if finding not in pairs and not finding.confirmed:
                finding.cells = [cell for cell in finding.cells if not matcher.is_known(cell)]
            if finding not in pairs and finding.cells:
                self._tracker.alerts.append(pairs.setdefault(finding, AlertState(finding.benchmark)))
            if finding in pairs:
                self._update(pairs[finding], finding)
                claims += [Claim(cell, finding) for cell in finding.cells if finding.confirmed and not finding.drift]

        found_as = {alert: finding for finding, alert in pairs.items()}
        for alert in (alert for alert in alerts if alert.status != "dismissed"):
            own = {key_of(cell, self._timeline) for cell in found_as[alert].cells} if alert in found_as else set()
            successors = {
                key: successor
                for cell, owner in claims
                if (successor := pairs.get(owner) if isinstance(owner, Finding) else owner) not in (None, alert)
                and (key := key_of(cell, self._timeline)) not in own
                and matcher.explains(cell, alert)
            }
            left = (
                [cell for cell in alert.cells if key_of(cell, self._timeline) not in successors]
                if successors
                else alert.cells
            )
            if not (
                left and kind_of(left) == kind_of(alert.cells) and (alert in self._established or alert in found_as)
            ):
                self._dismiss(alert, next(iter(successors.values()), None))
            elif successors:
                alert.cells, self._set[alert] = left, None

    def _update(self, alert: AlertState, finding: Finding) -> None:
        is_established, timeline = alert in self._established, self._timeline
        if is_established and not finding.confirmed and not finding.cells[0].failure:
            return
        is_live = alert.status != "dismissed" and self._doubts.pop(alert, None) is None
        cells = {
            key_of(c, timeline): c for c in alert.cells if is_live and (is_established or not self._recovery.rows(c))
        }
        for cell in finding.cells:
            old = cells.get(key := key_of(cell, timeline))
            if old and finding.drift and old.recovered_commit_id is None and old.scale == 1:
                cell = old.leading_to(max(old.after, cell.after, key=lambda level: abs(level - old.before)))
            elif old and (old.run_id == cell.run_id or self._recovery.lies_beyond(old)):
                cell = cell._replace(recovered_commit_id=cell.recovered_commit_id or old.recovered_commit_id)
            cells[key] = cell
        alert.cells, alert.drift = worst_first(cells.values()), finding.drift
        base, commit = self._narrowed(alert, finding) if is_established else (finding.base_commit, finding.commit)
        if commit == finding.commit:
            alert.cause = finding.cause
        alert.base_commit_id, alert.commit_id = timeline.commit_ids[base], timeline.commit_ids[commit]
        alert.status = "confirmed" if is_established or finding.confirmed else "suspected"
        alert.dismissal = alert.superseded_by = None
        self._set[alert] = None

    def _narrowed(self, alert: AlertState, finding: Finding) -> tuple[int, int]:
        """The part of an established alert's range that the finding leaves, or the finding's if they do not overlap."""
        base, commit = self._position(alert.base_commit_id), self._position(alert.commit_id)
        if finding.drift:
            return base, commit
        if finding.cells[0].failure:  # until a run that worked has arrived, a cell's base is only a guess
            base = max(self._timeline.run(cell.base_run_id).commit for cell in alert.cells)
        base, commit = max(base, finding.base_commit), min(commit, finding.commit)
        return (base, commit) if base < commit else (finding.base_commit, finding.commit)

    def _dismiss(self, alert: AlertState, successor: AlertState | None) -> None:
        """A suspicion stays if the window cannot see it."""
        if successor:
            alert.status, alert.dismissal, alert.superseded_by = "dismissed", "superseded", successor.id
        elif alert in self._doubts or self._recovery.is_in_sight(alert.cells[0]):
            usual: Dismissal = "excluded" if alert.status in ESTABLISHED else "not borne out"
            alert.status, alert.dismissal = "dismissed", self._doubts.get(alert, usual)

    def _conclude(self, alert: AlertState) -> None:
        self._tracker.revised[alert] = None
        if alert.proof and alert.status != "dismissed":
            self._apply_proof(alert, alert.proof)
        alert.recovered_commit_id = None
        if alert.status == "dismissed":
            alert.schedules = {}
            return
        real = [cell for cell in alert.cells if not self._never_moved(cell)]
        if real and len(real) < len(alert.cells) and kind_of(real) == kind_of(alert.cells):
            alert.cells, self._set[alert] = real, None
        alert.kind, left = kind_of(alert.cells), standing(alert.cells)
        if alert.status in ESTABLISHED and left:
            alert.status = "confirmed"
        elif alert.status in ESTABLISHED:
            returns = {cell.recovered_commit_id for cell in leading(alert.cells)}
            alert.status, alert.recovered_commit_id = "recovered", max(returns, key=self._position)
        self._note_schedules(alert, left)

    def _never_moved(self, cell: AlertCell) -> bool:
        """One that is at its old level from the start was noise among the others."""
        if cell.failure or cell.recovered_commit_id is None:
            return False
        base, first = (self._timeline.run(run).commit for run in (cell.base_run_id, cell.run_id))
        return base < first == self._position(cell.recovered_commit_id)

    def _apply_proof(self, alert: AlertState, proof: Proof) -> None:
        """A reproduced change stays where it was measured. The other verdicts are about history's commit."""
        good, bad, run = self._position(proof.good_commit_id), self._position(proof.bad_commit_id), self._timeline.run
        if proof.verdict == "code" and 0 <= good < bad:
            base = max(good, *(run(cell.base_run_id).commit for cell in leading(alert.cells)))
            commit = min(bad, *(run(cell.run_id).commit for cell in leading(alert.cells)))  # later runs can narrow it
            ends = (base, commit) if base < commit else (good, bad)
            alert.base_commit_id, alert.commit_id = (self._timeline.commit_ids[end] for end in ends)
        elif proof.verdict == "code" or proof.bad_commit_id != alert.commit_id:
            return
        if proof.verdict == "code" or proof.verdict == "environment":
            alert.status, alert.cause = "confirmed", proof.verdict
            return
        alert.cause = "unknown" if alert.cause == "code" else alert.cause
        # What an agent took for noise is none if later runs, perhaps on another host, keep showing it.
        later = proof.later_runs
        seen = len(later) if alert in self._established else self._recovery.count_moved(alert.cells[0], later)
        if alert.status == "suspected" or (proof.verdict == "noise" and seen < T.confirm_runs):
            alert.status, alert.dismissal = "dismissed", "refuted"

    def _note_schedules(self, alert: AlertState, cells: list[AlertCell]) -> None:
        """Cells that first showed the change in the same run are taken to share a schedule."""
        groups: dict[str, list[AlertCell]] = defaultdict(list)
        for cell in cells:
            groups[str(cell.run_id)].append(cell)
        alert.schedules = {key: known for key, known in alert.schedules.items() if key in groups}
        for key, members in groups.items():
            if rows := self._recovery.rows_of_any(members):
                commit, time, commits, seconds = Schedule.of([self._history.runs[row] for row in rows])
                known = alert.schedules.get(key)
                if not known or time >= known.time or commit >= self._position(known.commit_id) >= 0:
                    alert.schedules[key] = LastMeasured(self._timeline.commit_ids[commit], time, commits, seconds)
