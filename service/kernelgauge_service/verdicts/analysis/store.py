"""Loads a branch's alerts and levels for judging, and saves them with the events that notifications are made from."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
from sqlalchemy import Connection, delete, insert, select, update

from kernelgauge.detection.alerts import ESTABLISHED, AlertState, LastMeasured, Proof
from kernelgauge.detection.creep import LEVEL, Levels
from kernelgauge.detection.lanes import Run, Schedule
from kernelgauge.detection.tracker import Policy, Tracker
from kernelgauge.document.schema import DEFAULT_BRANCHES
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.catalog.settings import ProjectSettings, is_tracked
from kernelgauge_service.runs.history import Branch
from kernelgauge_service.storage.bulk import chunks, rows_among
from kernelgauge_service.storage.tables import alert_events, alerts, investigations, levels, now
from kernelgauge_service.verdicts.alerts.listing import load_cells
from kernelgauge_service.verdicts.alerts.triage import inherit_triage, reset_outgrown_triage
from kernelgauge_service.verdicts.analysis.summary import lanes_of

_STATE_COLUMNS = (
    *("benchmark", "id", "kind", "status", "dismissal", "commit_id", "base_commit_id", "recovered_commit_id"),
    *("superseded_by", "cause", "drift", "schedules"),
)
_UNANNOUNCED = {"confirmed_at": None, "recovered_at": None, "announced": False}


class AlertStore:
    """The alerts and levels of one branch on one GPU model. `tracker` revises them, and `save` writes them back."""

    def __init__(self, connection: Connection, project: Project, gpu_id: int, branch: Branch, policy: Policy) -> None:
        self._project, self._gpu_id, self._branch = project, gpu_id, branch
        self._is_default = branch.name == project.branch_name(None)
        self._key = (levels.c.gpu_id == gpu_id) & (levels.c.branch == ("" if self._is_default else branch.name))
        query = select(*alerts.c[(*_STATE_COLUMNS, "triage", "branch")]).where(alerts.c.gpu_id == gpu_id)
        rows = [row for row in connection.execute(query.order_by(alerts.c.created_at, alerts.c.id)) if self._owns(row)]
        proofs = self._load_proofs(connection)
        states = [
            AlertState(*row[:-1], proof=proofs.get(row.id), load=partial(load_cells, connection, row.id))  # type: ignore[misc]
            for row in rows
        ]
        for state in states:
            state.schedules = {key: LastMeasured(*fields) for key, fields in (state.schedules or {}).items()}
        self._stored = {state.id: (state.verdict, dict(state.schedules)) for state in states}
        self._adopted = [row.id for row in rows if row.branch != branch.name]
        self._packed = connection.scalar(select(levels.c.packed).where(self._key)) or b""
        self.tracker = Tracker(states, np.frombuffer(self._packed, LEVEL), policy)
        self.summaries: dict[AlertState, str] = {}  # of those whose cells or commits were set
        self.silent: set[AlertState] = set()  # their confirmation or recovery writes no event, now or later

    def _owns(self, row: Any) -> bool:
        """Whether an alert is this branch's. The default branch also has those raised under its former name."""
        if self._project.branch_name(row.branch) == self._branch.name:
            return True
        is_former = self._is_default and row.branch in DEFAULT_BRANCHES and not is_tracked(self._project, row.branch)
        return is_former and row.commit_id in self._branch.position_of_id

    def _load_proofs(self, connection: Connection) -> dict[str, Proof]:
        """The verdicts of the agents' investigations, by alert id."""
        query = select(*investigations.c["alert_id", "verdict", "good_commit_id", "bad_commit_id", "ended_at"])
        query = query.join_from(investigations, alerts).where(alerts.c.gpu_id == self._gpu_id)
        history = [run for _, run in self._branch.history(self._gpu_id)]
        proofs = {}
        for alert_id, verdict, good, bad, ended in connection.execute(
            query.where(investigations.c.verdict.is_not(None))
        ):
            later = {run.id for run in history if run.received_at > ended} if verdict == "noise" and ended else ()
            proofs[alert_id] = Proof(verdict, good, bad, later)
        return proofs

    def save(self, connection: Connection) -> list[str]:
        """Write what changed, and return the alerts whose cells were set. The caller holds the project's lock."""
        time, settings = now(), ProjectSettings.of(self._project)
        for chunk in chunks(self._adopted):
            connection.execute(update(alerts).where(alerts.c.id.in_(chunk)).values(branch=self._branch.name))

        changed = [alert for alert in self.tracker.revised if self._has_changed(alert)]
        milestones = _load_milestones(connection, [alert.id for alert in changed])
        merged = [alert for alert in changed if alert.superseded_by in milestones and self._has_new_verdict(alert)]
        merged = [alert for alert in merged if alert.cause != "method"]  # its silence is not for a commit's fault
        for alert in merged:
            heir = milestones[str(alert.superseded_by)]
            heir.update({name: heir[name] or milestones[alert.id][name] for name in ("confirmed_at", "announced")})
        for alert in changed:
            self._write(connection, alert, milestones[alert.id], time)
        for alert in merged:
            inherit_triage(connection, alert.id, str(alert.superseded_by), settings.min_effect_of(alert.benchmark))

        stopped = _mark_unmeasured(connection, self._project, self._branch, changed)
        for alert in changed:
            state, min_effect = dict(milestones[alert.id]), settings.min_effect_of(alert.benchmark)
            if alert in self.summaries and reset_outgrown_triage(connection, alert.id, min_effect):
                connection.execute(delete(alert_events).where(alert_events.c.alert_id == alert.id))
                state.update(_UNANNOUNCED)
            silent = alert in self.silent or alert.id in stopped or settings.is_muted(alert.benchmark)
            silent |= alert.cause == "method"
            for event in _pass_milestones(alert, state, time, silent=silent):
                connection.execute(insert(alert_events).values(alert_id=alert.id, event=event, created_at=time))
            if state != milestones[alert.id]:
                connection.execute(update(alerts).where(alerts.c.id == alert.id).values(state))

        self._save_levels(connection, self.tracker.levels)
        return [alert.id for alert in changed if alert in self.summaries]

    def _has_new_verdict(self, alert: AlertState) -> bool:
        return alert.id not in self._stored or self._stored[alert.id][0] != alert.verdict

    def _has_changed(self, alert: AlertState) -> bool:
        if alert.id not in self._stored:
            return alert.status != "dismissed"
        return self._stored[alert.id] != (alert.verdict, alert.schedules) or _has_new_cells(alert)

    def _write(self, connection: Connection, alert: AlertState, milestones: dict[str, Any], time: datetime) -> None:
        row = (
            {name: getattr(alert, name) for name in _STATE_COLUMNS}
            | milestones
            | ({"updated_at": time} if self._has_new_verdict(alert) else {})
        )
        if _has_new_cells(alert):
            worst = alert.cells[0]
            row |= {"cells": alert.cells, "change": worst.change, "series_id": worst.series_id}
            row |= {"cell_count": len({cell.cell_id for cell in alert.cells}), "lanes": lanes_of(alert.cells)}
        if alert in self.summaries and alert.status != "dismissed":
            row["summary"] = self.summaries[alert]
        if alert.id in self._stored:
            connection.execute(update(alerts).where(alerts.c.id == alert.id).values(row))
        else:
            fixed = {"project_id": self._project.id, "gpu_id": self._gpu_id, "branch": self._branch.name}
            connection.execute(insert(alerts).values(**row, **fixed, created_at=time, unmeasured=False))

    def _save_levels(self, connection: Connection, kept: Levels) -> None:
        if (packed := np.sort(kept, order=("series", "run")).tobytes()) != self._packed:
            connection.execute(delete(levels).where(self._key))
            name = "" if self._is_default else self._branch.name
            connection.execute(insert(levels).values(gpu_id=self._gpu_id, branch=name, packed=packed))


def _has_new_cells(alert: AlertState) -> bool:
    return alert.status != "dismissed" and alert.cells != alert.stored_cells


def _load_milestones(connection: Connection, alert_ids: Collection[str]) -> dict[str, dict[str, Any]]:
    """When each alert was first confirmed and first recovered, and whether it was announced. A new one has neither."""
    rows = rows_among(connection, select(*alerts.c[("id", *_UNANNOUNCED)]), alerts.c.id, alert_ids)
    return {alert_id: dict(_UNANNOUNCED) for alert_id in alert_ids} | {row.id: dict(row._mapping) for row in rows}


def _pass_milestones(alert: AlertState, state: dict[str, Any], time: datetime, *, silent: bool) -> list[str]:
    """Note in `state` a first confirmation and a first recovery, and return the events for them."""
    passed = []
    if alert.status in ESTABLISHED and not state["confirmed_at"]:
        state.update(confirmed_at=time, announced=not silent)
        passed.append("confirmed")
    if alert.status == "recovered" and not state["recovered_at"]:
        state["recovered_at"] = time
        if alert.kind != "improvement":  # the regression that undid one is notified instead
            passed.append("recovered")
    return passed if state["announced"] and not silent else []


def _mark_unmeasured(
    connection: Connection, project: Project, branch: Branch, changed: Sequence[AlertState]
) -> Collection[str]:
    """Mark the branch's alerts whose cells have stopped being measured, and return their ids.

    It covers every GPU model, because one that has stopped reporting is never analysed.
    """
    stands = alerts.c.status.in_(("suspected", "confirmed")) & (alerts.c.kind != "improvement")
    query = select(*alerts.c["id", "schedules", "unmeasured"], stands).where(stands | alerts.c.unmeasured)
    revised, marked = {alert.id for alert in changed}, set()
    rows = connection.execute(query.where(alerts.c.project_id == project.id, alerts.c.branch == branch.name)).all()
    for alert_id, schedules, was_unmeasured, is_standing in map(tuple, rows):
        unmeasured = was_unmeasured
        if alert_id in revised or not was_unmeasured:
            known = [LastMeasured(*fields) for fields in (schedules or {}).values()]
            unmeasured = bool(is_standing and known) and all(_has_stopped(one, branch) for one in known)
        if unmeasured != was_unmeasured:
            connection.execute(
                update(alerts).where(alerts.c.id == alert_id).values(unmeasured=unmeasured, updated_at=now())
            )
        if unmeasured:
            marked.add(alert_id)
    return marked


def _has_stopped(last: LastMeasured, branch: Branch) -> bool:
    schedule = Schedule(branch.position_of_id.get(last.commit_id, 0), last.time, last.commits, last.seconds)
    later = branch.commits[schedule.commit :]
    return schedule.has_stopped(Run(run.id, commit.position, run.time) for commit in later for run in commit.runs)
