"""Sends runs, retries what may pass later, and sets aside what never will."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kernelgauge.client import Client, ServerError
from kernelgauge.errors import UserError
from kernelgauge_runners.delivery.destination import Access
from kernelgauge_runners.delivery.spool import AddressedRun, DamagedFileError, Spool, read_spooled

BACKOFF_SECONDS = (0.5, 1, 2, 4)
PATIENCE_SECONDS = 120  # a GPU is reserved while we wait

# The document itself is at fault. Not 401, 403 or 404: another token or a repaired proxy lets the same run through.
_REFUSED_FOR_GOOD = (400, 409, 413, 415, 422)
_TOO_MANY_REQUESTS = 429


@dataclass(frozen=True)
class Outcome:
    """What became of a run. `path` is where it still is, if it was spooled and not sent."""

    state: Literal["stored", "already stored", "waiting", "refused", "elsewhere"]
    run: AddressedRun | None
    reason: str = ""
    path: Path | None = None

    @property
    def delivered(self) -> bool:
        return self.state in ("stored", "already stored")


class Uploader:
    """One round of sending. It remembers which servers are down, so that a long backlog fails fast."""

    def __init__(self, spool: Spool, access: Access, *, sleep: Callable[[float], None] = time.sleep) -> None:
        self._spool = spool
        self._access = access
        self._sleep = sleep
        self._down: dict[str, str] = {}
        self._out_of_patience: set[str] = set()

    def send(self, run: AddressedRun, spooled: Path | None = None) -> Outcome:
        """Send one run. Its spool file is removed once it is stored, and set aside if it never can be."""
        if run.server in self._down:
            return Outcome("waiting", run, self._down[run.server], spooled)
        with self._access.client(run.server, run.project) as client:
            try:
                is_new = self._post(client, run)
            except ServerError as error:
                reason = self._access.explain(error, run.server)
                if error.status in _REFUSED_FOR_GOOD:
                    return self._refuse(run, spooled, reason)
                # A healthy server that chokes on this run may well take the next.
                if error.status == _TOO_MANY_REQUESTS or (may_pass(error) and not client.is_healthy()):
                    self._down[run.server] = reason
                return Outcome("waiting", run, reason, spooled)
        if spooled:
            self._spool.remove(spooled)
        return Outcome("stored" if is_new else "already stored", run)

    def send_pending(
        self, address: Callable[[AddressedRun], AddressedRun | None], *, skip: Collection[Path] = ()
    ) -> Iterator[Outcome]:
        """Send what waits in the spool. `address` says where each run goes, or None to leave it for another time."""
        for path in self._spool.pending():
            if path in skip:
                continue
            try:
                run = read_spooled(path)
                addressed = address(run)
                yield self.send(addressed, path) if addressed else Outcome("elsewhere", run, path=path)
            except FileNotFoundError:
                continue  # another process has sent it
            except DamagedFileError:
                yield self._refuse(None, path, "The spool file is damaged.")
            except UserError as error:
                yield Outcome("waiting", None, str(error), path)
            except OSError as error:
                yield Outcome("waiting", None, f"Cannot read {path}: {error.strerror}.", path)

    def _post(self, client: Client, run: AddressedRun) -> bool:
        pauses = [] if run.server in self._out_of_patience else list(BACKOFF_SECONDS)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return client.post_run(run.document_json)
            except ServerError as error:
                if not may_pass(error):
                    raise
                asked = error.retry_after or 0
                if not pauses or time.monotonic() + asked > deadline:
                    self._out_of_patience.add(run.server)
                    raise
                # The jitter keeps the shards of one job from coming back together.
                self._sleep(asked + pauses.pop(0) * random.uniform(0.75, 1.25))

    def _refuse(self, run: AddressedRun | None, spooled: Path | None, reason: str) -> Outcome:
        try:
            return Outcome("refused", run, reason, spooled and self._spool.set_aside(spooled, reason))
        except OSError:
            return Outcome("refused", run, reason, spooled)


def may_pass(error: ServerError) -> bool:
    """Whether the same request may succeed in a moment."""
    return error.status is None or error.status in (408, 425, _TOO_MANY_REQUESTS) or error.status >= 500
