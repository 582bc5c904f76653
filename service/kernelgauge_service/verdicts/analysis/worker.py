"""The thread that works off the analysis queue."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from anyio import to_thread
from sqlalchemy import ColumnElement

from kernelgauge_service.errors import RefusalError
from kernelgauge_service.runs.analysis_queue import next_gpu, pending_gpus
from kernelgauge_service.storage.background import BackgroundWork
from kernelgauge_service.storage.database import Database
from kernelgauge_service.storage.tables import runs
from kernelgauge_service.verdicts.analysis.judge import judge_gpu

logger = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 30.0
_POLL_SECONDS = 0.25  # for a run that another server judges
_WAIT_SECONDS = 100.0


class _Failure(NamedTuple):
    at: float
    pause: float


class Analyser(BackgroundWork):
    """Judges queued runs, one GPU model at a time. A request can wait until its runs are judged."""

    def __init__(self, database: Database) -> None:
        super().__init__(database, "analyser")
        self._failures: dict[int, _Failure] = {}  # by GPU model: its last batch, if that raised
        self._listeners: set[Callable[[], object]] = set()

    async def wait_for(self, run_id: int) -> None:
        await self._wait(runs.c.id == run_id, "The run is stored")

    async def wait_for_project(self, project_id: int) -> None:
        await self._wait(runs.c.project_id == project_id, "The change is made")

    async def _wait(self, condition: ColumnElement[bool], done: str) -> None:
        started, batch_ended = time.monotonic(), asyncio.Event()
        listener = partial(asyncio.get_running_loop().call_soon_threadsafe, batch_ended.set)
        self._listeners.add(listener)
        try:
            while gpu_ids := await to_thread.run_sync(self._pending_gpus, condition):
                if gpu_ids <= {gpu_id for gpu_id, failure in self._failures.copy().items() if failure.at > started}:
                    problem = f"{done}, but analysis is failing; the server's log says why."
                    raise RefusalError(503, problem, code="analysis_failing")
                if time.monotonic() - started > _WAIT_SECONDS:
                    problem = f"{done}, but the analysis has not finished; ask again."
                    raise RefusalError(503, problem, code="analysis_pending")
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(batch_ended.wait(), _POLL_SECONDS)
                batch_ended.clear()
        finally:
            self._listeners.discard(listener)

    def _pending_gpus(self, condition: ColumnElement[bool]) -> set[int]:
        with self._database.read() as connection:
            return pending_gpus(connection, condition, silent_too=True)

    def work_once(self) -> bool:
        """Judge one batch, if any is due. A GPU model whose batch raises is paused, for longer each time."""
        now = time.monotonic()
        paused = [gpu_id for gpu_id, failure in self._failures.items() if now < failure.at + failure.pause]
        with self._database.read() as connection:
            if (gpu_id := next_gpu(connection, paused)) is None:
                return False
        earlier = self._failures.pop(gpu_id, None)
        try:
            judge_gpu(self._database, gpu_id)
        except Exception:
            pause = min(2 * earlier.pause, _LONGEST_PAUSE_SECONDS) if earlier else _FIRST_PAUSE_SECONDS
            self._failures[gpu_id] = _Failure(time.monotonic(), pause)
            logger.exception("Analysis on GPU model %d failed, and will be tried again in %g s", gpu_id, pause)
        for listener in self._listeners.copy():
            listener()
        return True
