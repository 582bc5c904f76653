"""The thread that requeues the jobs of silent agents, and opens and advances investigations."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial

from sqlalchemy import Connection, exists, or_, select

from kernelgauge_service.actions.agents import is_online, online_gpus
from kernelgauge_service.actions.investigations.investigator import Investigator, open_investigation
from kernelgauge_service.actions.investigations.scheduling import (
    IS_OPEN,
    InvestigationRow,
    awaiting_investigation,
    find_investigation_rows,
    load_budget,
    reason_to_skip,
    reason_to_wait,
)
from kernelgauge_service.actions.jobs.leasing import IS_LEASE, extend_leases, revoke_leases
from kernelgauge_service.actions.jobs.listing import UNFINISHED
from kernelgauge_service.catalog.projects import Project, project_transaction
from kernelgauge_service.runs.analysis_queue import pending_gpus
from kernelgauge_service.storage.background import BackgroundWork
from kernelgauge_service.storage.database import Database
from kernelgauge_service.storage.tables import (
    agents,
    alerts,
    investigation_steps,
    investigations,
    job_attempts,
    jobs,
    now,
    projects,
    runs,
)
from kernelgauge_service.verdicts.analysis.worker import Analyser

logger = logging.getLogger(__name__)

_MOST_OPENED_AT_ONCE = 20


class Dispatcher(BackgroundWork):
    def __init__(self, database: Database, analyser: Analyser) -> None:
        super().__init__(database, "dispatcher")
        self._analyser = analyser
        self._could_listen = False

    def take_turn(self) -> bool:
        could_listen, self._could_listen = self._could_listen, False
        with self._database.read() as connection:
            leasing = select(agents.c.project_id).join_from(job_attempts, agents).where(IS_LEASE)
            has_leases = connection.execute(leasing.limit(1)).first() is not None
            overdue = set(connection.scalars(leasing.where(job_attempts.c.expires_at < now())))
            attended = select(agents.c.project_id).where(is_online())
            investigating = select(alerts.c.project_id).join_from(investigations, alerts).where(IS_OPEN)
            busy = or_(*(projects.c.id.in_(ids) for ids in (leasing, attended, investigating)))
            found = [Project(**row._mapping) for row in connection.execute(select(projects).where(busy))]
        if has_leases and not could_listen:  # while the server or its database was down, no heartbeat could arrive
            with self._database.write() as connection:
                extend_leases(connection)
        self._could_listen = True
        for project in found:
            if project.id in overdue:
                with project_transaction(self._database, project.name) as connection:
                    revoke_leases(connection, project, job_attempts.c.expires_at < now())
            self.tend(project)
        return False

    def tend(self, project: Project) -> None:
        """Open the investigations that are due, and give each its next job. Any thread may call this."""
        with self._database.read() as connection:
            unopened = _worth_opening(connection, project)
        for case in unopened:
            self._change(project, case, partial(_open, project, case.id))
        with self._database.read() as connection:
            due = _due(connection, project)
        for case in due:
            self._change(project, case, partial(_advance, project, case.id))
        if due:
            self._analyser.wake()

    def _change(self, project: Project, case: InvestigationRow, change: Callable[[Connection], None]) -> None:
        try:
            with project_transaction(self._database, project.name) as connection:
                change(connection)
        except Exception:  # one alert must not hold up the others, or an agent's request
            logger.exception("The investigation of alert %s failed, and will be tried again", case.id)


def _worth_opening(connection: Connection, project: Project) -> list[InvestigationRow]:
    if not (online := online_gpus(connection, project)):
        return []
    judging = pending_gpus(connection, runs.c.project_id == project.id)
    found = [c for c in awaiting_investigation(connection, project) if c.gpu in online and c.gpu_id not in judging]
    budgets = {gpu: load_budget(connection, project, gpu) for gpu in {case.gpu for case in found}}
    return [case for case in found if budgets[case.gpu].total][:_MOST_OPENED_AT_ONCE]


def _due(connection: Connection, project: Project) -> list[InvestigationRow]:
    """Decided from a snapshot, so that an idle agent's polling takes no lock."""
    unread = exists().where(
        investigation_steps.c.alert_id == alerts.c.id,
        investigation_steps.c.finding.is_(None),
        jobs.c.id == investigation_steps.c.job_id,
    )
    answered, running = (
        {case.id for case in find_investigation_rows(connection, project, IS_OPEN, unread.where(condition))}
        for condition in (jobs.c.status.not_in(UNFINISHED), jobs.c.status.in_(UNFINISHED))
    )
    cases = find_investigation_rows(connection, project, IS_OPEN)
    # One that has its answer may conclude, and those that wait for it can then go on at once.
    return [
        case
        for case in cases
        if case.id in answered
        or reason_to_skip(project, case)
        or (case.id not in running and (answered or not reason_to_wait(connection, project, case)))
    ]


def _open(project: Project, alert_id: str, connection: Connection) -> None:
    for case in awaiting_investigation(connection, project, alerts.c.id == alert_id):  # unless another came first
        open_investigation(connection, project, case)


def _advance(project: Project, alert_id: str, connection: Connection) -> None:
    Investigator(connection, project, alert_id).advance()
