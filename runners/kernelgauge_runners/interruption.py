"""Turns Ctrl-C, SIGTERM and SIGHUP into a request to stop at a safe point."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


class StoppedError(Exception):
    """Raised at a safe point to end the work early. The results so far are kept."""


@dataclass
class Interruption:
    """A flag that says whether the work has been asked to stop."""

    asked: bool = False

    def check(self) -> None:
        if self.asked:
            raise StoppedError


_listening: list[Interruption] = []  # a signal reaches the enclosing blocks too


@contextmanager
def catching_signals() -> Iterator[Interruption]:
    """Yield a flag that a signal sets, in the main thread only. A second signal does no more, as CI sends several."""
    interruption = Interruption()

    def note(*_: object) -> None:
        for one in _listening:
            one.asked = True

    in_main_thread = threading.current_thread() is threading.main_thread()
    hang_up = () if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else (signal.SIGHUP,)  # nohup ignores it
    numbers = (signal.SIGINT, signal.SIGTERM, *hang_up) if in_main_thread else ()
    earlier = {number: signal.signal(number, note) for number in numbers}
    listening = _listening if in_main_thread else []
    listening.append(interruption)
    try:
        yield interruption
    finally:
        listening.pop()
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
