"""How many of the processes on a card are not a capture's own. NVML's pids can be the host's, so they are counted."""

from __future__ import annotations

import time
from collections.abc import Callable

from kernelgauge_runners.processes import CudaUsers

_CONTEXT_SECONDS = 3.0
_POLL_SECONDS = 0.02


class OtherProcesses:
    def __init__(self, count_listed: Callable[[], int | None], count_own: Callable[[], CudaUsers]) -> None:
        self._count_listed = count_listed
        self._count_own = count_own
        self._listed = self._own = 0
        self._has_listed_any = False

    def count(self) -> int | None:
        """Ours are counted only when the card lists more than them, since NVML is slow to forget one that has ended."""
        listed = self._count_listed()
        self._has_listed_any |= bool(listed)
        if listed is None or not self._has_listed_any:  # a list that never holds even our scripts hides others too
            return None
        if listed > self._own:
            self._own = max(self._own, self._await_own(listed) if listed > self._listed else self._count_own().ready)
        self._listed, self._own = listed, min(self._own, listed)
        return listed - self._own

    def _await_own(self, listed: int) -> int:
        """NVML lists a process as it begins to make its context, but /proc shows that only near the end."""
        deadline = time.monotonic() + _CONTEXT_SECONDS
        while (own := self._count_own()).ready < listed and own.undecided and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            if (self._count_listed() or 0) < listed:  # one that comes later must not stand for the one that left
                break
        return own.ready
