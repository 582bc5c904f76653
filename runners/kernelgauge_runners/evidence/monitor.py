"""Polls a card for throttling and other processes. It runs outside the worker, so it does not slow the timing."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable

from kernelgauge_runners.evidence.nvml import SUSPECT_REASONS, Card

_INTERVAL_SECONDS = 0.1  # a process cannot make a CUDA context, use it and leave in less


class GpuMonitor:
    """Tracks when a card was disturbed.

    The time between two polls counts as disturbed if either poll saw a disturbance, or a throttle counter advanced.
    """

    def __init__(self, card: Card, other_processes: Callable[[], int | None]) -> None:
        self._card = card
        self._other_processes = other_processes
        self._throttled_for = card.time_throttled()
        self._polled_at = self._disturbed_until = float("-inf")
        self._last_disturbance: str | None = None
        self.disturbance: str | None = None

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._polled_at >= _INTERVAL_SECONDS

    def poll(self) -> None:
        earlier, self._throttled_for = self._throttled_for, self._card.time_throttled()
        reasons = {name for name, spent in self._throttled_for.items() if spent > earlier.get(name, spent)}
        reasons |= SUSPECT_REASONS.intersection(self._card.throttle_reasons() or ())
        before, self.disturbance = self.disturbance, _describe(reasons, self._other_processes())
        self._polled_at = time.monotonic()
        if self.disturbance or before:
            self._disturbed_until, self._last_disturbance = self._polled_at, self.disturbance or before

    def disturbance_since(self, moment: float) -> str | None:
        """Return what may have disturbed the card between a `time.monotonic()` and the last poll, if anything."""
        return self._last_disturbance if self._disturbed_until >= moment else None

    def wait_until_undisturbed(self, seconds: float, on_tick: Callable[[], None]) -> bool:
        """Return whether the card became undisturbed within `seconds`."""
        deadline = time.monotonic() + seconds
        self.poll()
        while self.disturbance and time.monotonic() < deadline:
            on_tick()
            time.sleep(_INTERVAL_SECONDS)
            self.poll()
        return not self.disturbance


def holds_cuda_context() -> bool:
    """Whether this process shows on the card, as it does when a suite makes a CUDA tensor on import."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return False
    return bool(torch._C._cuda_hasPrimaryContext(torch.cuda.current_device()))


def _describe(throttle_reasons: set[str], other_processes: int | None) -> str | None:
    causes = ["another process was on the GPU"] if other_processes else []
    if throttle_reasons:
        causes.append(f"the GPU was throttled ({', '.join(sorted(throttle_reasons)).replace('_', ' ')})")
    return " and ".join(causes) or None
