"""How much GPU time investigations may still take. Jobs that people or CI asked for are not counted."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Connection, func, select

from kernelgauge_service.agents.registry import GpuNames
from kernelgauge_service.jobs.models import UNFINISHED
from kernelgauge_service.jobs.tables import job_attempts, jobs
from kernelgauge_service.projects import Project
from kernelgauge_service.settings.model import Rules
from kernelgauge_service.storage.columns import now

_STEP_SECONDS = 120.0
_SHARE_OF_IMPROVEMENTS = 0.5  # the rest is kept for regressions


@dataclass(frozen=True)
class Budget:
    """Seconds, over the last 24 hours on one GPU model."""

    total: float
    spent: float
    promised: float  # to jobs that have not ended

    @property
    def step(self) -> float:
        """The most that one job may take."""
        return min(_STEP_SECONDS, self.total / 10)

    def is_spent(self, kind: str) -> bool:
        return not self._covers(self.spent, kind)

    def has_room(self, kind: str) -> bool:
        return self._covers(self.spent + self.promised, kind)

    def _covers(self, taken: float, kind: str) -> bool:
        return 0 < taken + self.step <= self.total * (_SHARE_OF_IMPROVEMENTS if kind == "improvement" else 1)


def load_budget(connection: Connection, project: Project, gpu: str) -> Budget:
    names = {gpu, *(alias for alias, name in GpuNames(connection, project).spellings.items() if name == gpu)}
    ours = (jobs.c.project_id == project.id, jobs.c.gpu.in_(names), jobs.c.alert_id.is_not(None))
    recent = job_attempts.c.seen_at > now() - timedelta(days=1)
    spent = select(func.sum(job_attempts.c.gpu_seconds)).join_from(job_attempts, jobs).where(*ours, recent)
    promised = select(func.sum(jobs.c.seconds)).where(*ours, jobs.c.status.in_(UNFINISHED))
    total = 60 * Rules.of(project).daily_gpu_minutes
    return Budget(total, connection.scalar(spent) or 0, connection.scalar(promised) or 0)
