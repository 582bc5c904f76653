"""Rests the card, and waits until it is at its full clock. It changes no setting of the card."""

from __future__ import annotations

from typing import Protocol

_TOLERANCE = 0.0055  # of 1,980 MHz, an idle card wanders by 9, and the power limit takes at least 15
_SHORTFALL = 0.02  # the default minimum effect
_FIRST_POLL_US, _LONGEST_POLL_US = 100, 5_000
_PATIENCE_US = 600_000  # the last step up comes 300 ms after the others
_REST_FACTOR = 2
_LONGEST_REST_US = 100_000  # a call that would earn more has lowered the clock, and the wait does the rest
_SHORTEST_LEAD_US, _LONGEST_LEAD_US = 80, 1_000


class Clock(Protocol):
    rated_mhz: float

    def read(self) -> float:
        """The SM clock without load, in MHz, once the work that is queued has ended."""

    def idle(self, us: float) -> None:
        """Queue that much time without load."""


class Pacer:
    """The full clock is the rated one, or for a card that never gets there, as if locked, the one where it first stays.

    After heavy load a card may overshoot its rated clock by 4% for a while. That sets no standard for later samples.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._full: float | None = None
        self._awaited = clock.rated_mhz  # lower than the full clock while that has proved out of reach
        self.waited_us = 0

    def is_at_full_clock(self) -> bool:
        # A second look is cheaper than what follows from a stray reading.
        return any(_has_reached(self._clock.read(), self._awaited) for _ in range(2))

    def wait_for_full_clock(self) -> float:
        """Returns the clock that the card has reached."""
        reached = mhz = self._clock.read()
        waited = 0
        while not _has_reached(mhz, self._awaited):
            if waited >= _PATIENCE_US:
                self._awaited = mhz
                break
            pause = min(_FIRST_POLL_US + waited, _LONGEST_POLL_US)
            self._clock.idle(pause)
            self.waited_us += pause
            mhz, waited = self._clock.read(), waited + pause
            if mhz > (1 + _TOLERANCE) * reached:
                reached, waited = mhz, 0
        if _has_reached(mhz, self._clock.rated_mhz):
            self._full = self._clock.rated_mhz
        self._full = self._full or mhz
        if _has_reached(mhz, self._full):
            self._awaited = self._full
        return mhz

    def rest_after(self, load_us: float) -> None:
        self._clock.idle(min(_REST_FACTOR * load_us, _LONGEST_REST_US))

    def lead_in(self, load_us: float) -> None:
        """Let the host get ahead. If it is late the sample is taken again, which costs more for a long one."""
        self._clock.idle(min(_SHORTEST_LEAD_US + load_us, _LONGEST_LEAD_US))

    def shortfall(self, mhz: float) -> str | None:
        """Why samples that began at this clock do not compare with the process's others, if they do not."""
        if self._full is None or mhz >= (1 - _SHORTFALL) * self._full:
            return None
        return f"the GPU's clock stayed at {mhz:,.0f} MHz, and did not return to {self._full:,.0f}"


def _has_reached(mhz: float, wanted: float) -> bool:
    return mhz >= (1 - _TOLERANCE) * wanted
