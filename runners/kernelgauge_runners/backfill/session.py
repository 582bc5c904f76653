"""A backfill's loop on one GPU model: it gets each run that the search asks for, until that or the budget ends."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from kernelgauge.document.schema import RunDocument
from kernelgauge.errors import UserError
from kernelgauge.text import counted, short_sha
from kernelgauge_runners.backfill.commits import Line
from kernelgauge_runners.backfill.journal import Journal, Try
from kernelgauge_runners.backfill.measurers import Measurer
from kernelgauge_runners.backfill.search import Reason, Search, Step
from kernelgauge_runners.backfill.server import Server
from kernelgauge_runners.interruption import Interruption, StoppedError

Ending = Literal["finished", "budget", "interrupted"]

_MOST_FAILURES_AT_FIRST = 5  # the ends and the quarters; then the fault is hardly in the commits
_DOING: dict[Reason, str] = {
    "survey": "Surveying",
    "bisect": "Bisecting a change at",
    "repeat": "Making sure of",
    "edge": "Finding where a benchmark works, at",
}


@dataclass(frozen=True)
class Limits:
    """What one call may spend: the commits that it builds and measures, and the time on the monotonic clock."""

    commits: float = math.inf
    deadline: float = math.inf


class Session:
    """`first` has the runs of the first try that gave any. `skipped` says why commits have none."""

    def __init__(
        self,
        line: Line,
        search: Search,
        measurer: Measurer,
        journal: Journal,
        server: Server | None,
        note: Callable[[str], None],
    ) -> None:
        self.line, self.search, self.server = line, search, server
        self.first: list[RunDocument] = []
        self.skipped: dict[str, str] = {}
        self.reasons: dict[tuple[str, int], str] = {}  # why a benchmark's cells were skipped at a position
        self.new_tries: list[int] = []
        self._measurer, self._journal, self._note = measurer, journal, note
        self._positions = {sha: position for position, sha in enumerate(line.shas)}
        self._known: set[str] = set()  # the runs' ids
        self._durations: list[float] = []

    def run(self, limits: Limits, stop: Interruption) -> Ending:
        """Search, and then release the runs that are checked: the server never takes back what it has confirmed."""
        ending = self._search(limits, stop)
        if self.server:
            self.server.release(self.search.checked_runs())
        return ending

    def _search(self, limits: Limits, stop: Interruption) -> Ending:
        try:
            self._resume()
            while step := self.search.next_step():
                stop.check()
                if self._take_stored(step.position):
                    continue
                likely_end = time.monotonic() + statistics.median(self._durations or [0])
                if len({*self.new_tries, step.position}) > limits.commits or likely_end > limits.deadline:
                    return "budget"
                self._measure(step, limits.deadline)
                if not self.first and len(self.skipped) >= _MOST_FAILURES_AT_FIRST:
                    break
        except StoppedError:
            return "interrupted" if stop.asked else "budget"
        except UserError:
            if not stop.asked:  # Ctrl-C ends git too
                raise
            return "interrupted"
        self._journal.forget_skips()
        if not self.first:
            raise UserError(f"No commit could be measured. {next(iter(self.skipped.values()))}")
        return "finished"

    def _resume(self) -> None:
        for one in self._journal.read(self._positions):
            listed = [self.server.listed(document) for document in one.documents] if self.server else []
            is_lost = self._measurer.sends_runs and not all(listed)  # as after the project was deleted
            if not (is_lost or any(run and run["excluded"] for run in listed)):
                self._record(one)
                if self.server and not all(listed):
                    self.server.send(one.documents)
        if self.search.tries:
            self._note(f"Going on from {counted(len(self.search.tries), 'commit')} that an earlier backfill tried.")
        self._take_stored_survey()

    def _measure(self, step: Step, deadline: float) -> None:
        sha, back = self.line.shas[step.position], self.search.last - step.position
        done = f"{len(self.search.measured)} of {len(self.line.shas)} commits measured"
        self._note(
            f"[{done}] {_DOING[step.reason]} {short_sha(sha)} ({back} back): {self.line.subjects[step.position]}"
        )
        began, is_first = time.monotonic(), not self.first
        one = self._measurer.measure(sha, self.line.branches[step.position], deadline)
        self._durations.append(time.monotonic() - began)
        self._journal.add(one)
        self.new_tries.append(step.position)
        self._record(one)
        if one.problem:
            self._note(f"Skipped. {one.problem}")
        if self.server and not self._measurer.sends_runs:
            self.server.send(one.documents)
        if is_first:
            self._take_stored_survey()

    def _record(self, one: Try) -> None:
        position = self._positions[one.sha]
        documents = list(map(self.server.renamed, one.documents)) if self.server else one.documents
        self.search.add(position, documents)
        self._known |= {document.id for document in documents}
        self.first = self.first or documents
        if self.search.benchmarks[position]:
            self.skipped.pop(one.sha, None)
        else:
            self.skipped[one.sha] = one.problem or "No cell gave a value."
        for result in (result for document in documents for result in document.results):
            if result.status == "skipped" and result.message:
                self.reasons[result.benchmark, position] = result.message

    def _take_stored_survey(self) -> None:
        """Read enough of the server's runs to spare the survey, once our first runs show which of them are alike."""
        last = -math.inf
        for position, sha in enumerate(self.line.shas):
            is_wanted = position - last > self.search.every // 2 or (self.server and self.server.has_backfilled(sha))
            if is_wanted and self._take_stored(position):
                last = position

    def _take_stored(self, position: int) -> bool:
        sha = self.line.shas[position]
        documents = self.server.take_runs(sha, self.first, self._known) if self.server and self.first else []
        tries: list[list[RunDocument]] = []
        for document in reversed(documents):  # shards, or suites and scripts, make one try together
            cells = {result.cell for result in document.results}
            if not tries or any(result.cell in cells for other in tries[-1] for result in other.results):
                tries.append([])
            tries[-1].append(document)
        for one in tries:
            self._record(Try(sha, one))
        return bool(tries)
