"""Judges the runs that are due on one GPU model.

A turn works from a snapshot and writes only at its end, so it holds up no ingest. It then gives up its tickets in the
queue. If one is gone, another server or a change of settings came first, and the turn's work is dropped.
"""

from __future__ import annotations

import time
from bisect import bisect_left
from dataclasses import dataclass, replace

from sqlalchemy import Connection, select

from kernelgauge.detection import WINDOW_COMMITS
from kernelgauge_service.alerts.tables import alerts
from kernelgauge_service.analysis.crashes import with_scripts
from kernelgauge_service.analysis.failures import find_failures
from kernelgauge_service.analysis.findings import find_changes
from kernelgauge_service.analysis.ledger import Entry, Ledger
from kernelgauge_service.analysis.queue import queue_analysis, take, waiting_on
from kernelgauge_service.analysis.reconcile import Reconciler
from kernelgauge_service.analysis.saving import save_ledger
from kernelgauge_service.analysis.stretch import Stretch, span_around
from kernelgauge_service.gate.carrying import carry_to_alerts
from kernelgauge_service.history.branches import Branch, PlacedRun, branch_names, load_branches
from kernelgauge_service.history.windows import RunData, load_runs, measured_series
from kernelgauge_service.projects import Project, project_lock
from kernelgauge_service.series.directory import all_columns, pick
from kernelgauge_service.settings.model import Rules, is_tracked
from kernelgauge_service.storage.database import Database, hold_lock
from kernelgauge_service.storage.tables import gpus, projects

_TURN_SECONDS = 2.0  # after this, what is left of a long backlog goes to the end of the queue


@dataclass(frozen=True)
class _Outcome:
    ledger: Ledger
    silent: set[Entry]
    unfinished: set[int]  # runs


def judge_gpu(database: Database, gpu_id: int) -> None:
    deadline = time.monotonic() + _TURN_SECONDS
    with database.read() as connection:
        if not (tickets := waiting_on(connection, gpu_id)):
            return
        query = select(projects).join_from(gpus, projects).where(gpus.c.id == gpu_id)
        project = Project(**connection.execute(query).one()._mapping)
        outcomes = _judge_branches(connection, project, gpu_id, set(tickets.values()), deadline)
    with database.write() as connection:
        hold_lock(connection, project_lock(project.name))
        if take(connection, tickets):
            for outcome in outcomes:
                save_ledger(connection, project, outcome.ledger, outcome.silent)
                carry_to_alerts(connection, project, (entry.id for entry in outcome.ledger.revised))
            queue_analysis(connection, sorted({run_id for outcome in outcomes for run_id in outcome.unfinished}))


def _judge_branches(
    connection: Connection, project: Project, gpu_id: int, run_ids: set[int], deadline: float
) -> list[_Outcome]:
    names = branch_names(connection, project)
    branches = load_branches(connection, project, [name for name in names if is_tracked(project, name)])
    outcomes = []
    for branch in branches.values():
        history = branch.history(gpu_id)
        due = [PlacedRun(c.position, run) for c in branch.commits for run in c.runs if run.id in run_ids]
        if branch.own_from:  # an inherited run matters only as the baseline of the branch's own
            inherited = sorted({position for position, _ in history if position < branch.own_from})
            due = [placed for placed in due if placed.position >= min(inherited[-WINDOW_COMMITS:], default=0)]
        if due:
            former = _former_default_names(connection, gpu_id, names) if branch.name == names[0] else []
            ledger = Ledger(connection, gpu_id, branch.name, former)
            unfinished = _sweep(connection, project, branch, history, due, ledger, deadline)
            outcomes.append(_Outcome(ledger, _silent(project, branch, history, due, ledger), unfinished))
    return outcomes


def _former_default_names(connection: Connection, gpu_id: int, current: list[str]) -> list[str]:
    """Runs that name no branch follow the default one when it changes, and so must their alerts."""
    stored = connection.scalars(select(alerts.c.branch).where(alerts.c.gpu_id == gpu_id).distinct())
    return [name for name in stored if name not in current]


def _sweep(
    connection: Connection,
    project: Project,
    branch: Branch,
    history: list[PlacedRun],
    due: list[PlacedRun],
    ledger: Ledger,
    deadline: float,
) -> set[int]:
    """Judge window after window, oldest first, and return the runs for which there was no time."""
    rules, measured = Rules.of(project), sorted({position for position, _ in history})
    while due:
        span = span_around(min(position for position, _ in due), measured, branch)
        rows = [placed for placed in history if span.first <= placed.position <= span.last]
        stretch = Stretch(branch, span, rules, rows, _load(connection, project, ledger.gpu_id, rows))
        failing = (entry for entry in ledger.entries if (entry.kind, entry.status) == ("failure", "confirmed"))
        stretch = with_scripts(connection, project, stretch, {c.run_id for e in failing for c in ledger.cells(e)})
        changes, reliable_from = find_changes(stretch)
        reconciler = Reconciler(ledger, stretch, reliable_from)
        reconciler.apply([*changes, *find_failures(connection, stretch)])
        due = [placed for placed in due if placed.position > span.done]
        for position in reconciler.also_due:
            at = bisect_left(history, position, key=lambda placed: placed.position)
            due += history[at : at + 1]
        if time.monotonic() > deadline:
            break
    return {run.id for _, run in due}


def _load(connection: Connection, project: Project, gpu_id: int, rows: list[PlacedRun]) -> RunData:
    data, known = load_runs(connection, project, rows, series_ids=()), all_columns(connection, project, gpu_id)
    return replace(data, columns=pick(known, known.ids.searchsorted(measured_series(data.vectors.values())).tolist()))


def _silent(
    project: Project, branch: Branch, history: list[PlacedRun], due: list[PlacedRun], ledger: Ledger
) -> set[Entry]:
    """The revised alerts that nobody is to be told about."""
    if all(run.imported for _, run in due):
        return set(ledger.revised)
    rules = Rules.of(project)
    imported = {run.id for _, run in history if run.imported}
    # A lower minimum effect must not send years of history to the team's chat.
    recent_from = min(sorted({position for position, _ in history})[-WINDOW_COMMITS:], default=0)
    return {
        entry
        for entry in ledger.revised
        if rules.is_muted(entry.benchmark)
        or ledger.cells(entry)[0].run_id in imported
        or branch.position_of_id.get(entry.recovered_commit_id or entry.commit_id, -1) < recent_from
    }
