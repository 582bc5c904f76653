"""Keeps an eye on the card from outside the worker, so that looking costs the timing nothing."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable

from kernelgauge_runners.evidence.nvml import SUSPECT_REASONS, Card

_INTERVAL_SECONDS = 0.1  # a process cannot make a CUDA context, use it and leave in less


class GpuMonitor:
    """The time between two looks is troubled if either saw trouble, or a throttle counter advanced."""

    def __init__(self, card: Card, other_processes: Callable[[], int | None]) -> None:
        self._card = card
        self._other_processes = other_processes
        self._throttled_for = card.time_throttled()
        self._looked_at = self._troubled_until = float("-inf")
        self._last_trouble: str | None = None
        self.trouble: str | None = None

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._looked_at >= _INTERVAL_SECONDS

    def look(self) -> None:
        earlier, self._throttled_for = self._throttled_for, self._card.time_throttled()
        reasons = {name for name, spent in self._throttled_for.items() if spent > earlier.get(name, spent)}
        reasons |= SUSPECT_REASONS.intersection(self._card.throttle_reasons() or ())
        before, self.trouble = self.trouble, _in_words(reasons, self._other_processes())
        self._looked_at = time.monotonic()
        if self.trouble or before:
            self._troubled_until, self._last_trouble = self._looked_at, self.trouble or before

    def trouble_since(self, moment: float) -> str | None:
        """What may have disturbed the card between a `time.monotonic()` and the last look."""
        return self._last_trouble if self._troubled_until >= moment else None

    def wait_until_undisturbed(self, seconds: float, on_tick: Callable[[], None]) -> bool:
        deadline = time.monotonic() + seconds
        self.look()
        while self.trouble and time.monotonic() < deadline:
            on_tick()
            time.sleep(_INTERVAL_SECONDS)
            self.look()
        return not self.trouble


def holds_cuda_context() -> bool:
    """Whether this process shows on the card, as it does when a suite makes a CUDA tensor on import."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return False
    return bool(torch._C._cuda_hasPrimaryContext(torch.cuda.current_device()))


def _in_words(throttle_reasons: set[str], other_processes: int | None) -> str | None:
    troubles = ["another process was on the GPU"] if other_processes else []
    if throttle_reasons:
        troubles.append(f"the GPU was throttled ({', '.join(sorted(throttle_reasons)).replace('_', ' ')})")
    return " and ".join(troubles) or None
