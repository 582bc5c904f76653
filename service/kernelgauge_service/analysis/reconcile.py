"""Brings the alerts in line with what one window shows, keeping their ids."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from kernelgauge.detection import WINDOW_COMMITS
from kernelgauge_service.alerts.cells import AlertCell
from kernelgauge_service.analysis.findings import Finding
from kernelgauge_service.analysis.ledger import Entry, Ledger
from kernelgauge_service.analysis.proofs import with_returns
from kernelgauge_service.analysis.recovery import recover_older
from kernelgauge_service.analysis.status import ESTABLISHED, decide_status, weigh_evidence
from kernelgauge_service.analysis.stretch import Stretch
from kernelgauge_service.analysis.summary import summarise, version_changes

_NEARBY = 2  # measured commits that may lie between two ranges of the same change


class Reconciler:
    def __init__(self, ledger: Ledger, stretch: Stretch, reliable_from: int) -> None:
        self._ledger = ledger
        self._stretch = stretch
        self._reliable_from = reliable_from
        self.also_due: set[int] = set()  # later positions whose alerts depend on what changed here

    def apply(self, findings: list[Finding]) -> None:
        stretch = self._stretch
        decided: dict[tuple[str, bool], list[Entry]] = defaultdict(list)
        kept: list[Entry] = []
        for entry in self._ledger.entries:
            (decided[entry.benchmark, entry.kind == "failure"] if self._decides(entry) else kept).append(entry)
        older = [entry for entry in kept if 0 <= stretch.position_of(entry.commit_id) <= stretch.span.settled]
        findings = [f for f in findings if stretch.branch.own_from <= f.commit <= stretch.span.settled]
        found: dict[tuple[str, bool], list[Finding]] = defaultdict(list)
        fixes = {entry: stretch.position_of(entry.recovered_commit_id) for entry in older}
        for finding in recover_older(self._ledger, stretch, older, findings):
            if not any(self._is_continued_by(entry, finding) for entry in older):
                found[finding.benchmark, finding.kind == "failure"].append(finding)
        for entry, fix in fixes.items():  # what was taken for the fix of one that recovered earlier is a change again
            if fix > stretch.span.settled and fix != stretch.position_of(entry.recovered_commit_id):
                self.also_due.add(fix)
        for key in sorted(decided.keys() | found.keys()):
            self._match(decided[key], found[key])

    def _decides(self, entry: Entry) -> bool:
        """Whether this window sees enough before and after the alert to overrule it."""
        stretch, span = self._stretch, self._stretch.span
        commit, base = stretch.position_of(entry.commit_id), stretch.position_of(entry.base_commit_id)
        if commit < 0:
            return stretch.reaches_head or span.first <= base <= span.settled
        start = span.first if entry.kind == "failure" else self._reliable_from
        return start <= commit <= span.settled and not 0 <= base < span.first

    def _is_continued_by(self, older: Entry, finding: Finding) -> bool:
        """Whether the finding is an older alert again, seen without its beginning."""
        if older.benchmark != finding.benchmark or older.status == "dismissed":
            return False
        position = self._stretch.position_of(older.commit_id)
        if position == finding.commit:
            return (older.kind == "failure") == (finding.kind == "failure")
        still_drifting = older.drift and finding.drift and older.status != "recovered"
        recent = self._stretch.span.first - position < WINDOW_COMMITS
        same_time = finding.base_commit < position < finding.commit and not finding.drift
        return (same_time or (still_drifting and recent)) and self._ledger.overlap(older, finding.cells) > 0

    def _match(self, entries: list[Entry], findings: list[Finding]) -> None:
        """Give each finding the alert that stood for it, and dismiss the alerts that are left."""
        pairs = [
            (closeness, age, index)
            for age, entry in enumerate(entries)
            for index, finding in enumerate(findings)
            if (closeness := self._closeness(entry, finding))
        ]
        owners: dict[int, Entry] = {}
        nearest: dict[Entry, int] = {}
        for _, age, index in sorted(pairs):
            if self._stretch.position_of(entries[age].commit_id) >= 0:  # one that was force-pushed away is just gone
                nearest.setdefault(entries[age], index)
            if index not in owners and entries[age] not in owners.values():
                owners[index] = entries[age]
        for index, finding in enumerate(findings):
            self._update(owners.get(index) or self._ledger.add(finding.benchmark), finding)
        for entry in entries:
            if entry.status != "dismissed" and entry not in owners.values():
                self._dismiss(entry, superseded_by=owners[nearest[entry]] if entry in nearest else None)

    def _closeness(self, entry: Entry, finding: Finding) -> tuple[bool, bool, bool, int] | None:
        """Lowest for the alert that has the best claim to the finding, and None for one that is another change."""
        commit, base = self._stretch.position_of(entry.commit_id), self._stretch.position_of(entry.base_commit_id)
        dismissed = entry.status == "dismissed"
        if commit == finding.commit:
            return dismissed, False, False, 0
        if dismissed and (entry.superseded_by or entry.id not in self._ledger.once_confirmed):
            return None
        if not (self._may_have_moved(entry, finding) and self._ledger.overlap(entry, finding.cells)):
            return None
        return dismissed, True, entry.drift != finding.drift, abs(finding.commit - (commit if commit >= 0 else base))

    def _may_have_moved(self, entry: Entry, finding: Finding) -> bool:
        commit, base = self._stretch.position_of(entry.commit_id), self._stretch.position_of(entry.base_commit_id)
        if entry.status != "dismissed":
            # A rebase can put a commit anywhere after its old base, and nothing says where a drift ends.
            if (commit < 0 or entry.drift) and finding.commit > base:
                return True
            if finding.drift and commit > finding.base_commit:
                return True
        if max(commit, base) < 0:
            return False
        earlier_end, later_start = min(max(commit, base), finding.commit), max(base, finding.base_commit)
        return self._stretch.measured_between(earlier_end, later_start + 1) <= _NEARBY

    def _update(self, entry: Entry, finding: Finding) -> None:
        stretch = self._stretch
        if not stretch.reaches_head:
            finding = self._with_later_recoveries(entry, finding)
        # Versions that one run reports and the other does not are no proof of a change.
        if finding.cause == "environment" and not version_changes(stretch, finding):
            finding = replace(finding, cause="unknown")
        evidence, ends = weigh_evidence(entry, finding, stretch), (finding.base_commit, finding.commit)
        if (proof := self._ledger.proofs.get(entry.id)) and proof.covers(finding, stretch):
            evidence, ends = proof.weigh(evidence, finding, stretch), proof.place(*ends, stretch)
            finding = replace(finding, cause=proof.cause(finding.cause))
        decide_status(entry, evidence, finding.cells, stretch, finding.recovered_commit)
        entry.kind, entry.cause, entry.drift = finding.kind, finding.cause, finding.drift
        entry.base_commit_id, entry.commit_id = map(stretch.commit_at, ends)
        entry.change, entry.series_id = finding.cells[0].change, finding.cells[0].series_id
        entry.cell_count = len({cell.cell_id for cell in finding.cells})
        entry.summary, entry.superseded_by = summarise(stretch, finding), None
        self._ledger.revise(entry, finding.cells)

    def _with_later_recoveries(self, entry: Entry, finding: Finding) -> Finding:
        """Keep the recoveries that lie beyond this window, and look there for those of cells that are new."""
        stretch, settled = self._stretch, self._stretch.span.settled
        known = {cell.key: cell for cell in self._ledger.cells(entry) if entry.status in ESTABLISHED}
        cells, unexamined = [], []
        for cell in finding.cells:
            if cell.worse != (finding.kind == "improvement") and not cell.recovered_commit_id:
                if cell.key not in known:
                    unexamined.append(cell)
                elif stretch.position_of(later := known[cell.key].recovered_commit_id) > settled:
                    cell = cell._replace(recovered_commit_id=later)
            cells.append(cell)
        if unexamined and finding.evidence in ESTABLISHED:
            self.also_due.update(self._where_they_may_return(finding, unexamined))
        return replace(finding, cells=cells)

    def _where_they_may_return(self, finding: Finding, cells: list[AlertCell]) -> Iterable[int]:
        stretch = self._stretch
        if finding.kind == "failure":  # its fix leaves no alert to go by
            return range(stretch.span.settled + 1, len(stretch.branch.commits))
        undoing = [cell._replace(worse=not cell.worse) for cell in cells]
        return [
            position
            for other in self._ledger.entries
            if other.benchmark == finding.benchmark
            and (position := stretch.position_of(other.commit_id)) > stretch.span.settled
            and self._ledger.overlap(other, undoing)
        ]

    def _dismiss(self, entry: Entry, superseded_by: Entry | None) -> None:
        stretch, cells = self._stretch, self._ledger.cells(entry)
        proof = self._ledger.proofs.get(entry.id)
        if proof and not superseded_by and proof.outlasts(entry.benchmark, cells, stretch):
            cells, entry.cause = with_returns(entry.benchmark, cells, stretch), proof.cause(entry.cause)
            entry.base_commit_id, entry.commit_id = proof.good_commit_id, proof.bad_commit_id
            decide_status(entry, "confirmed", cells, stretch)
            self._ledger.revise(entry, cells)
            return
        # What was taken for its recovery is then a change in its own right.
        positions = {stretch.position_of(cell.recovered_commit_id) for cell in cells}
        self.also_due.update(position for position in positions if position > stretch.span.settled)
        entry.superseded_by = superseded_by.id if superseded_by else None
        decide_status(entry, "dismissed", cells, stretch)
        self._ledger.revise(entry)
