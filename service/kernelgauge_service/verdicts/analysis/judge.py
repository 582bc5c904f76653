"""Judges the runs that are due on one GPU model.

A batch is judged from a snapshot and written only at the end, so it holds up no ingest. Writing begins by removing the
batch from the queue. If an entry is gone, another server or a change of settings came first, and the work is dropped.
"""

from __future__ import annotations

import math
import time
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial

import numpy as np
from sqlalchemy import Connection, select, update

from kernelgauge.compare.sides import rank_lanes
from kernelgauge.detection.alerts import AlertState, standing
from kernelgauge.detection.history import History
from kernelgauge.detection.lanes import Run, Timeline
from kernelgauge.detection.thresholds import T
from kernelgauge.detection.tracker import Policy
from kernelgauge_service.catalog.projects import Project, find_projects, project_transaction
from kernelgauge_service.catalog.settings import ProjectSettings
from kernelgauge_service.runs.analysis_queue import Batch, dequeue, next_batch, queue_analysis
from kernelgauge_service.runs.history import Branch, PlacedRun, tracked_branches
from kernelgauge_service.runs.loading import load_timeline, timeline_runs
from kernelgauge_service.runs.series import load_gpu_columns
from kernelgauge_service.storage.database import Database
from kernelgauge_service.storage.tables import alerts, cells, gpus, projects
from kernelgauge_service.verdicts.acceptances import apply_acceptances
from kernelgauge_service.verdicts.analysis.store import AlertStore
from kernelgauge_service.verdicts.analysis.summary import Summaries, version_changes
from kernelgauge_service.verdicts.analysis.window import Window, WindowLoader
from kernelgauge_service.verdicts.reports.overtakes import find_overtakes, save_overtakes

_BATCH_SECONDS = 2.0  # after this, what is left of a long backlog goes to the end of the queue


def judge_gpu(database: Database, gpu_id: int) -> None:
    """Judge the next batch of a GPU model on each tracked branch, and save the alerts."""
    deadline = time.monotonic() + _BATCH_SECONDS
    with database.read() as connection:
        if not (batch := next_batch(connection, gpu_id)).entries:
            return
        judged = _JudgedBatch(connection, gpu_id, batch, deadline)
    with project_transaction(database, judged.project.name) as connection:
        judged.save(connection)


def judge_at_once(connection: Connection, gpu_id: int) -> None:
    """Work off a GPU model's queue within the caller's transaction, which holds the project's lock."""
    while (batch := next_batch(connection, gpu_id)).entries:
        _JudgedBatch(connection, gpu_id, batch, math.inf).save(connection)


class _JudgedBatch:
    """What a batch changes, until it is saved."""

    def __init__(self, connection: Connection, gpu_id: int, batch: Batch, deadline: float) -> None:
        project_id = select(gpus.c.project_id).where(gpus.c.id == gpu_id).scalar_subquery()
        (self.project,) = find_projects(connection, projects.c.id == project_id)
        branches = tracked_branches(connection, self.project)
        self._batch, self._default = batch, branches[0]
        self._analyses = [
            _BranchAnalysis(connection, self.project, gpu_id, b, batch) for b in branches if _due_on(b, gpu_id, batch)
        ]
        self._unfinished = {run_id for analysis in self._analyses for run_id in analysis.judge(deadline)}
        self._overtakes = [row for one in self._analyses if one.branch is self._default for row in one.overtakes()]

    def save(self, connection: Connection) -> None:
        if dequeue(connection, self._batch.entries):
            for analysis in self._analyses:
                apply_acceptances(connection, self.project, analysis.store.save(connection))
            save_overtakes(connection, self._overtakes)
            _follow_branch_rename(connection, self.project, self._default)
            queue_analysis(connection, sorted(self._unfinished), silent=self._batch.silent)


def _due_on(branch: Branch, gpu_id: int, batch: Batch) -> list[PlacedRun]:
    """The batch's runs on this branch. For one that the branch inherited, its first own runs are judged instead."""
    run_ids = set(batch.entries.values())
    due = [PlacedRun(c.position, run) for c in branch.commits for run in c.runs if run.id in run_ids]
    own = [placed for placed in due if placed.position >= branch.own_from]
    if len(own) < len(due):
        own += [placed for placed in branch.history(gpu_id) if placed.position >= branch.own_from][: T.edge]
    return own


def _follow_branch_rename(connection: Connection, project: Project, default: Branch) -> None:
    """Call the default branch `main` or `master`, whichever name its newest commit was measured under."""
    names = {run.branch for run in default.commits[-1].runs} & project.default_names if default.commits else set()
    if names and default.name not in names:
        (name,) = names
        connection.execute(update(projects).where(projects.c.id == project.id).values(default_branch=name))
        named = (alerts.c.project_id == project.id) & (alerts.c.branch == default.name)
        connection.execute(update(alerts).where(named).values(branch=name))


class _BranchAnalysis:
    """Judges a batch's runs on one branch, window after window, oldest first."""

    def __init__(self, connection: Connection, project: Project, gpu_id: int, branch: Branch, batch: Batch) -> None:
        history = [placed for placed in branch.history(gpu_id) if placed.run.id not in batch.waiting]
        self._timeline = load_timeline(connection, project, history, [commit.id for commit in branch.commits])
        columns = load_gpu_columns(connection, project, gpu_id)
        self._loader = WindowLoader(connection, project, self._timeline, columns)
        self._summaries = Summaries(connection, project, self._timeline, columns)
        due = _due_on(branch, gpu_id, batch)
        self._due = dict(_place(self._timeline, run) for run in timeline_runs(connection, due))
        self._imported = {run.id for _, run in history if run.imported}
        self._is_silent = batch.silent or all(run.imported for _, run in due)
        settings = ProjectSettings.of(project)
        excluded = {run.id for commit in branch.commits for run in commit.runs if run.excluded}
        policy = Policy(
            settings.min_effect_of, _ignored_cells(connection, project, settings), branch.own_from, excluded
        )
        self.store = AlertStore(connection, project, gpu_id, branch, policy)
        self.branch = branch
        quiet = self._timeline.order if self._is_silent else self._imported
        changes = self.store.tracker.confirmed
        self.overtakes = partial(find_overtakes, connection, project, gpu_id, self._timeline, changes, quiet)

    def judge(self, deadline: float) -> list[int]:
        """Judge until the deadline, and return the ids of the runs that are left."""
        tracker, timeline = self.store.tracker, self._timeline
        while self._due:
            at, statuses = min(self._due.values()), {alert: alert.status for alert in tracker.alerts}
            history, attempts, own = window = self._loader.load(self._due, tracker.alerts)
            for alert in tracker.judge(history, attempts):
                if alert.status != "dismissed":
                    # Versions that one run reports and the other does not are no proof of a change.
                    if alert.cause == "environment" and not (alert.proof or version_changes(timeline, alert.cells)):
                        alert.cause = "unknown"
                    self.store.summaries[alert] = self._summaries.of(alert)
            self.store.silent.update(
                a for a in tracker.revised if a.status != statuses.get(a) and self._is_stale(a, window)
            )
            for run in own:
                place = self._due[run]
                if place == at or (history.settles(run) if run.id in timeline.order else place <= at + T.edge):
                    del self._due[run]
            self._due.update(
                _place(timeline, run) for run in self._runs_to_follow_up(history) if timeline.order[run.id] > at
            )
            if time.monotonic() > deadline:
                break
        return [run.id for run in self._due]

    def _is_stale(self, alert: AlertState, window: Window) -> bool:
        """Whether a change is too old to notify. A lower minimum effect must not send years of history to a chat."""
        worst, history = alert.cells[0], window.history
        if self._is_silent or alert.status == "dismissed" or worst.run_id in self._imported:
            return self._is_silent or alert.status != "dismissed"
        if tried := window.attempts.get(worst.cell_id) if worst.failure else None:
            since = self._timeline.position(alert.recovered_commit_id or alert.commit_id)
            rows = tried.rows(history, self._timeline.run(worst.run_id).lane)
            return len({history.runs[row].round for row in rows if history.runs[row].commit > since}) >= T.ahead
        is_cut = (column := history.column_of(worst)) is not None and bool(history.cut_after[column])
        return is_cut and len(self._timeline.runs) - self._timeline.order[history.runs[-1].id] > T.depth

    def _runs_to_follow_up(self, history: History) -> Iterator[Run]:
        """Later runs to judge too, because a change found in the middle of history may have been undone since."""
        for alert in self.store.tracker.revised if history.cut_after.any() else ():
            cells = {cell.run_id: cell for cell in standing(alert.cells)} if alert.status == "confirmed" else {}
            for run_id, cell in cells.items():
                column, last = history.column_of(cell), alert.schedules.get(str(run_id))
                if column is not None and history.cut_after[column] and last:
                    rows = np.flatnonzero(np.isfinite(history.window.values[:, column]))
                    if self._timeline.position(last.commit_id) <= history.runs[rows[-1]].commit:
                        yield history.runs[rows[-T.edge]]


def _place(timeline: Timeline, run: Run) -> tuple[Run, int]:
    """The run with its lane, and its index on the timeline. An excluded run gets those that it would have had."""
    if run.id in timeline.order:
        return timeline.run(run.id), timeline.order[run.id]
    lanes = rank_lanes(run.environment, timeline.runs, len(timeline.commit_ids))
    return run._replace(lane=next(iter(lanes), 0)), bisect_left(timeline.runs, run.commit, key=lambda one: one.commit)


def _ignored_cells(connection: Connection, project: Project, settings: ProjectSettings) -> set[int]:
    """The ids of the cells whose providers are only for comparison."""
    providers = {
        *settings.comparison_providers,
        *(p for own in settings.benchmarks.values() for p in own.comparison_providers or ()),
    }
    query = select(*cells.c["id", "benchmark", "provider"]).where(cells.c.project_id == project.id)
    rows = connection.execute(query.where(cells.c.provider.in_(providers))) if providers else ()
    return {cell_id for cell_id, benchmark, provider in rows if settings.is_comparison_only(benchmark, provider)}
