"""A side: a checkout that measures cells, each time in a fresh process."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Protocol

from kernelgauge.document.cells import Cell
from kernelgauge_runners.ab.checkouts import Checkout
from kernelgauge_runners.ab.script_side import ScriptSide
from kernelgauge_runners.ab.suite_side import SuiteSide
from kernelgauge_runners.ab.workload import Workload
from kernelgauge_runners.interruption import Interruption
from kernelgauge_runners.measuring.options import Measurement


class Side(Protocol):
    """The base or the head of an A/B, or the one commit that an agent measures."""

    name: str
    checkout: Checkout
    sources: Mapping[str, str]  # each measured benchmark's suite or script

    def start(self, rounds_done: int) -> None:
        """Start what the next measurement needs, so that both sides can do so at once."""

    def wait(self) -> None:
        """Wait until what `start` began is done. From then on nothing runs that could disturb the other side."""

    def measure(self, cells: Collection[Cell] | None = None) -> Measurement:
        """Measure those of `cells` that this side has, or the whole workload. Raise LoadError if it does not load."""

    def call_once(self, cells: Collection[Cell], wrapper: Sequence[str]) -> None:
        """Have Nsight Compute, which `wrapper` starts, count one call of each of these cells."""

    def close(self) -> None: ...


@contextmanager
def open_side(
    name: str, checkout: Checkout, workload: Workload, note: Callable[[str], None], stop: Interruption
) -> Iterator[Side]:
    """Yield the side for a workload. `name` is for messages. Once `stop` is asked, the side raises StoppedError."""
    side: Side = (ScriptSide if workload.scripts else SuiteSide)(name, checkout, workload, note, stop)
    with closing(side):
        yield side
