"""The base of the server's background threads, each of which works off a queue kept in the database."""

from __future__ import annotations

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from kernelgauge_service.storage.database import DATABASE_OUTAGES, Database, describe_failure

logger = logging.getLogger(__name__)


class BackgroundWork(ABC):
    """A thread that calls `work_once` until nothing is due, and then sleeps until it is woken or polls again."""

    idle_seconds = 2.0  # how soon work left by another server, or by a failure, is picked up

    def __init__(self, database: Database, name: str) -> None:
        self._database = database
        self._woken = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)

    @abstractmethod
    def work_once(self) -> bool:
        """Do one piece of the work that is due, and return whether more may be due at once."""

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self.wake()
        self._thread.join()

    def wake(self) -> None:
        self._woken.set()

    def _work(self) -> None:
        while not self._stopping:
            self._woken.clear()
            with self._logging_failures():
                if self.work_once():
                    continue
            self._woken.wait(self.idle_seconds)

    @contextmanager
    def _logging_failures(self) -> Iterator[None]:
        try:
            yield
        except DATABASE_OUTAGES as error:
            logger.error("The %s waits for the database: %s", self._thread.name, describe_failure(error))
        except Exception:
            logger.exception("The %s failed, and will try again", self._thread.name)
