"""Loads the window in which some runs are judged, with the cells that failed in it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from kernelgauge.compare.outcomes import Outcome, clean_runs, is_crash
from kernelgauge.detection.alerts import AlertState
from kernelgauge.detection.findings import Attempts
from kernelgauge.detection.history import Columns, History, Loaded, measured_series
from kernelgauge.detection.lanes import Run, Timeline
from kernelgauge.detection.thresholds import T
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.runs.loading import VectorReader, first_rounds, load_failures, load_script_sources


class Window(NamedTuple):
    """The detector's input around some runs: their history, and where cells failed or worked."""

    history: History
    attempts: dict[int, Attempts]  # by cell
    due: list[Run]  # those that it was loaded for


@dataclass(frozen=True)
class WindowLoader:
    """Loads windows from the timeline of one branch on one GPU model."""

    connection: Connection
    project: Project
    timeline: Timeline
    gpu_columns: Columns  # every series of the GPU model

    def load(self, due: Mapping[Run, int], alerts: Sequence[AlertState]) -> Window:
        """Load the window around the first `due` run. `due` maps runs, even excluded ones, to timeline indices."""
        runs, at, reader = self.timeline.runs, min(due.values()), VectorReader(self.connection)
        earlier, later = runs[:at][::-1], runs[at:]
        before, after = first_rounds(earlier, T.depth + 1), first_rounds(later, T.ahead + 1)
        complete = range(at - len(before), at + len(after))
        own = [run for run, place in due.items() if place < complete.stop or place == at]
        reader.read([*before, *after, *own])

        failing = load_failures(self.connection, [run.id for run in own])
        cell_ids = np.array(self.gpu_columns.cell_ids, int)
        for lane in {run.lane for run in own}:
            ids = {run.id for run in own if run.lane == lane}
            broken = self.gpu_columns.ids[np.isin(cell_ids, [one.key for one in failing if one.run in ids])]
            wanted = np.union1d(measured_series(reader.vectors[run_id] for run_id in ids), broken)
            reader.search([run for run in earlier if run.lane == lane], wanted, T.depth // 2, T.depth + 1)
            reader.search([run for run in later if run.lane == lane], wanted, T.ahead // 2, T.ahead + 1)

        is_due = np.isin(self.gpu_columns.ids, measured_series(reader.vectors[run.id] for run in own))
        tried = {*cell_ids[is_due].tolist(), *(one.key for one in failing)}
        start = min((run.commit for run in runs if run.id in reader.vectors), default=0)
        cited = self._read_failed_runs(reader, alerts, tried, start)
        sources = self._read_last_clean_runs(reader, failing, cited, earlier)
        rows = [run for run in runs if run.id in reader.vectors]
        # An older run was read for one failure's sake. Any other that is under way there would seem to begin there.
        outcomes = [
            one
            for one in load_failures(self.connection, [run.id for run in rows])
            if one.run in cited.get(one.key, ())
            or ((one.key in tried or one.key in cited) and self.timeline.run(one.run).commit >= start)
        ]

        names = {self.gpu_columns.series[column].benchmark for column in np.flatnonzero(is_due).tolist()}
        names.update(one.cell.benchmark for one in failing)
        present = np.isin(self.gpu_columns.ids, measured_series(reader.vectors.values()))
        present &= np.array([one.benchmark in names for one in self.gpu_columns.series], bool)
        columns = self.gpu_columns if present.all() else self.gpu_columns.pick(np.flatnonzero(present))
        history = History(self.timeline, Loaded(rows, reader.vectors, columns, complete), at, own)
        if any(is_crash(one.cell, one.status) for one in outcomes):
            sources = load_script_sources(self.connection, self.project, [run.id for run in rows])
        return Window(history, self._attempts(history, reader, outcomes, sources), own)

    def _read_failed_runs(
        self, reader: VectorReader, alerts: Sequence[AlertState], tried: Collection[object], start: int
    ) -> Mapping[int, Collection[int]]:
        """Read the runs in which failures began that last until the commit at `start`. Returns their ids by cell."""
        timeline, known = self.timeline, set(self.gpu_columns.cell_ids)

        def reaches(recovered_commit_id: int | None) -> bool:
            return not 0 <= timeline.position(recovered_commit_id) < start

        cells = [
            cell
            for alert in alerts
            if alert.kind == "failure" and alert.status != "dismissed" and reaches(alert.recovered_commit_id)
            for cell in alert.cells
            if (cell.cell_id in tried or cell.cell_id not in known) and reaches(cell.recovered_commit_id)
        ]
        cited: dict[int, set[int]] = defaultdict(set)
        for cell in cells:
            cited[cell.cell_id] |= {cell.base_run_id, cell.run_id} & timeline.order.keys()
        reader.read(timeline.run(run) for own in cited.values() for run in own)
        return cited

    def _read_last_clean_runs(
        self, reader: VectorReader, failing: Sequence[Outcome], cited: Collection[int], earlier: Sequence[Run]
    ) -> Mapping[int, Mapping[str, str]]:
        """Read the last run in which each newly crashing script worked. A crash has no series to search by."""
        crashes = [one for one in failing if is_crash(one.cell, one.status) and one.key not in cited]
        if not crashes:
            return {}
        sources = load_script_sources(self.connection, self.project, [r.id for r in earlier] + [c.run for c in crashes])
        for crash in crashes:
            clean = clean_runs(sources, crash.cell.benchmark, [crash.run])
            reader.read(first_rounds((run for run in earlier if run.id in clean), 1))
        return sources

    def _attempts(
        self,
        history: History,
        reader: VectorReader,
        outcomes: Sequence[Outcome],
        sources: Mapping[int, Mapping[str, str]],
    ) -> dict[int, Attempts]:
        """For each cell that failed, the rows of the window in which it failed and those in which it worked."""
        failed: dict[int, dict[int, str]] = defaultdict(dict)
        for outcome in outcomes:
            failed[outcome.key][history.row(outcome.run)] = outcome.status
        cell_ids, measured = np.array(history.stored_columns.cell_ids), np.isfinite(history.unsplit.values)
        attempts = {}
        for key, cell in {outcome.key: outcome.cell for outcome in outcomes}.items():
            worked = np.asarray(measured[:, cell_ids == key].any(1))
            if is_crash(cell, "error") and not worked.any():
                for run_id, names in clean_runs(
                    sources, cell.benchmark, {history.runs[r].id for r in failed[key]}
                ).items():
                    own = self.gpu_columns.ids[[one.benchmark in names for one in self.gpu_columns.series]]
                    worked[history.row(run_id)] = np.isin(own, reader.vectors[run_id].series_ids).any()
            attempts[key] = Attempts(cell.benchmark, failed[key], worked)
        return attempts
