"""The thread that works off the analysis queue."""

from __future__ import annotations

import logging
import threading
import time
from typing import Annotated

import anyio
from fastapi import Depends, Request

from kernelgauge_service.analysis.judge import judge_next
from kernelgauge_service.analysis.queue import is_pending
from kernelgauge_service.errors import RefusalError
from kernelgauge_service.storage.database import Database

logger = logging.getLogger(__name__)

_IDLE_SECONDS = 2.0  # how soon work left by another server, or by a failure, is picked up
_WAIT_SECONDS = 100.0


class Analyser:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._woken = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._work, name="analyser", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self.wake()
        self._thread.join()

    def wake(self) -> None:
        self._woken.set()

    async def wait_for(self, run_id: int) -> None:
        started = time.monotonic()
        while await anyio.to_thread.run_sync(self._is_pending, run_id):
            waited = time.monotonic() - started
            if waited > _WAIT_SECONDS:
                raise RefusalError(503, "The run is stored but not yet analysed; ask again.")
            await anyio.sleep(min(0.005 + waited / 10, 0.5))

    def _is_pending(self, run_id: int) -> bool:
        with self._database.read() as connection:
            return is_pending(connection, run_id)

    def _work(self) -> None:
        while not self._stopping:
            self._woken.clear()
            try:
                if judge_next(self._database):
                    continue
            except Exception:
                logger.exception("Analysis failed and will be tried again")
            self._woken.wait(_IDLE_SECONDS)


async def _analyser(request: Request) -> Analyser:
    analyser: Analyser = request.app.state.analyser
    return analyser


AnalyserDep = Annotated[Analyser, Depends(_analyser)]
