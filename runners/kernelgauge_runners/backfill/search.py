"""Chooses the commit that a backfill measures next. It depends only on the runs so far, so it can be resumed.

Commits are positions, from 0 for the oldest. In order of urgency, it surveys the quarters of the range, follows each
suspect until the detector confirms it at one commit, completes the survey, and finds where benchmarks begin to work.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from kernelgauge.compare.documents import DocumentRuns
from kernelgauge.detection.baseline import learn_baseline
from kernelgauge.detection.detector import Change, detect
from kernelgauge.detection.history import Columns, lay_out
from kernelgauge.detection.lanes import Run
from kernelgauge.detection.thresholds import T
from kernelgauge.detection.window import DEFAULT_MIN_EFFECT
from kernelgauge.document.schema import RunDocument
from kernelgauge_runners.backfill.evidence import Suspect, find_suspects, outvoted_rows

Reason = Literal["survey", "bisect", "repeat", "edge"]

_FEWEST_INTERVALS = 8
_RUNS_OF_A_LONE_COMMIT = 3  # two of which outvote an outlier
_MOST_RUNS = T.persistent_runs + 1
_FREE_EDGES = 2  # that may be bisected, beside one for each change
_PIECES_OF_A_BROKEN_STRETCH = 8


class Step(NamedTuple):
    position: int
    reason: Reason


class Analysis(NamedTuple):
    """The runs that their repeats do not outvote, the followed series, and the detector's changes and all suspects."""

    runs: list[Run]
    columns: Columns
    changes: list[Change]
    suspects: list[Suspect]


class Search:
    """The search of the positions from 0 to `last`. The survey leaves at most `every` from one commit to the next."""

    def __init__(
        self,
        last: int,
        every: int | None = None,
        min_effect: Callable[[str], float] = lambda _: DEFAULT_MIN_EFFECT,
        is_followed: Callable[[str, str], bool] = lambda _benchmark, _provider: True,
    ) -> None:
        self.last = last
        self.every = every or math.ceil(last / max(_FEWEST_INTERVALS, math.sqrt(last)))
        self.tries: Counter[int] = Counter()
        self.benchmarks: dict[int, set[str]] = defaultdict(set)  # those that gave a value
        self._times: dict[int, list[float]] = defaultdict(list)  # of the tries that have runs
        self._is_followed = is_followed
        self._read = DocumentRuns(min_effect=min_effect, keeps_results=False)
        self._runs: list[Run] = []
        self._document_ids: dict[int, str] = {}

    @property
    def measured(self) -> list[int]:
        return sorted(position for position in self.tries if self.benchmarks[position])

    def add(self, position: int, documents: Sequence[RunDocument]) -> None:
        """Record one try of a commit. It has no documents if the commit could not be measured."""
        self.tries[position] += 1
        self._times[position] += [one.measured_at.timestamp() for one in documents[:1] if one.measured_at]
        for document in documents:
            self._runs.append(run := self._read.add(document, position))
            self._document_ids[run.id] = document.id
            self.benchmarks[position] |= {one.benchmark for one in document.results if one.status == "ok"}

    def next_step(self) -> Step | None:
        for end in (self.last, 0):
            if not self.tries[end]:
                return Step(end, "survey")
        if step := self._survey(max(self.every, math.ceil(self.last / 4))):
            return step
        measured = self.measured
        for end in measured[-1:] + measured[:1]:  # an end has only one neighbour, and repeats show the noise
            if self.tries[end] < T.confirm_runs:
                return Step(end, "repeat")
        _, _, changes, suspects = self.analyse()
        if step := next(filter(None, map(self._follow, suspects)), None):
            return step
        return self._survey(self.every) or self._edge(len({change.commit for change in changes}))

    def checked_runs(self) -> list[str]:
        """The ids of the runs that are fit to be judged: those after the last suspect that is still to be followed."""
        analysis = self.analyse()
        first = max((one.head + 1 for one in analysis.suspects if self._follow(one)), default=0)
        return [self._document_ids[run.id] for run in analysis.runs if run.commit >= first]

    def analyse(self) -> Analysis:
        return self._analyse(sorted(self._runs, key=lambda run: run.commit))

    def _analyse(self, runs: list[Run]) -> Analysis:
        columns = self._read.columns
        window = lay_out(columns, runs, self._read.vectors)
        followed = np.array([self._is_followed(one.benchmark, one.provider) for one in columns.series], bool)
        chosen = np.flatnonzero(window.has_value & followed)
        if not len(chosen) or len(self.measured) < 2:
            return Analysis(runs, columns.pick(chosen), [], [])
        baseline = learn_baseline(window := window.columns(chosen))
        changes = detect(baseline)
        if outvoted := set(outvoted_rows(window, changes)):
            return self._analyse([run for row, run in enumerate(runs) if row not in outvoted])
        changes = [change for change in changes if change.base_commit < change.commit]
        return Analysis(runs, columns.pick(chosen), changes, find_suspects(baseline, changes))

    def _survey(self, widest: int) -> Step | None:
        return _middle((hole for hole in self._holes(0, self.last) if hole[1] - hole[0] > widest), "survey")

    def _follow(self, suspect: Suspect) -> Step | None:
        """Make sure of the ends, bisect between them, and then measure the last two in turn until it is confirmed."""
        inner = [position for position in self.measured if suspect.base < position < suspect.head]
        ends = [suspect.head, suspect.base]
        holes = self._holes(suspect.base, suspect.head)
        # Broken commits come in stretches. Their ends are bisected, and their inside is only sampled.
        open_holes = [hole for hole in holes if self.benchmarks[hole[0]] or self.benchmarks[hole[1]]]
        wide = (suspect.head - suspect.base) / _PIECES_OF_A_BROKEN_STRETCH
        return (
            self._repeat([*suspect.lone, *inner], _RUNS_OF_A_LONE_COMMIT)
            or _middle(open_holes or [hole for hole in holes if hole[1] - hole[0] > wide], "bisect")
            or self._repeat(self._unpaired(ends), _MOST_RUNS)
            or self._repeat([*ends, *inner], T.confirm_runs if suspect.confirmed else _MOST_RUNS)
        )

    def _unpaired(self, ends: Sequence[int]) -> list[int]:
        """The ends that lack repeats since both were first measured. Until then, a busy spell may explain the step."""
        since = max(min(self._times[end], default=0) for end in ends)
        return [end for end in ends if sum(time >= since for time in self._times[end]) < T.confirm_runs]

    def _edge(self, changes: int) -> Step | None:
        """Bisect to where a benchmark begins or ceases to work, since a change may lie just beside that."""
        surveyed = 2 ** math.ceil(math.log2(max(self.last / self.every, 1))) + 1
        if len(self.measured) >= surveyed + math.ceil(math.log2(self.every)) * (_FREE_EDGES + changes):
            return None
        edges = [hole for hole in self._holes(0, self.last) if self.benchmarks[hole[0]] != self.benchmarks[hole[1]]]
        return _middle(edges, "edge")

    def _repeat(self, positions: Sequence[int], most: int) -> Step | None:
        rarest = min(positions, key=self.tries.__getitem__, default=None)
        return Step(rarest, "repeat") if rarest is not None and self.tries[rarest] < most else None

    def _holes(self, first: int, last: int) -> list[tuple[int, int]]:
        """Return the pairs of tried commits that have only untried ones between them."""
        tried = sorted(position for position in self.tries if first <= position <= last)
        return [(before, after) for before, after in pairwise(tried) if after - before > 1]


def _middle(holes: Iterable[tuple[int, int]], reason: Reason) -> Step | None:
    widest = max(holes, key=lambda hole: (hole[1] - hole[0], hole[0]), default=None)
    return Step(sum(widest) // 2, reason) if widest else None
