"""The requests that a supervisor sends to its worker, and the replies, which end in `Done` or `Broken`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from kernelgauge.document.cells import Cell
from kernelgauge.document.schema import Device, Result
from kernelgauge_runners.evidence.environment import Environment
from kernelgauge_runners.planning.suites import PlannedCell

PRELOAD_VARIABLE = "KERNELGAUGE_PRELOAD"  # a JSON list of the suites that the fork server should import


@dataclass(frozen=True)
class Describe:
    """Choose the device and describe it, as the suites in `sources` leave it."""

    device: str | None
    sources: tuple[str, ...]
    packages: tuple[str, ...]


@dataclass(frozen=True)
class Prepare:
    """Initialise the device, so that a broken one fails before any cell can be blamed."""

    device: str


@dataclass(frozen=True)
class Measure:
    """Check and time these cells, which belong to one case."""

    cells: tuple[PlannedCell, ...]
    device: str
    timers: tuple[str, ...]


@dataclass(frozen=True)
class Compile:
    """Call a cell once, only to fill the compile caches."""

    planned: PlannedCell
    device: str


@dataclass(frozen=True)
class Plan:
    """List the suites' cells, for a supervisor that cannot import them: the quick ones, the full ones or both."""

    suites: tuple[str, ...]
    built_in: dict[str, str]
    quick: tuple[bool, ...]


@dataclass(frozen=True)
class Call:
    """Run a module-level function, for its effect."""

    function: Callable[[], None]


Request = Describe | Prepare | Measure | Compile | Plan | Call


@dataclass(frozen=True)
class Planned:
    """The reply to `Plan`."""

    cells: list[PlannedCell]


@dataclass(frozen=True)
class Described:
    """The reply to `Describe`. `kind` is "cuda" or "cpu"."""

    kind: str
    device: Device
    environment: Environment


@dataclass(frozen=True)
class Working:
    """The step that the worker begins, and the cells to suspect if it is lost there.

    A `shared` step fails all of its cells. In any other, only one of them is at fault.
    """

    cells: tuple[Cell, ...]
    step: str
    shared: bool = False

    def explain(self, message: str) -> str:
        return f"In {self.step}: {message}" if self.shared else message


@dataclass(frozen=True)
class Compiled:
    """This cell's first call missed the compile cache."""

    cell: Cell
    seconds: float


@dataclass(frozen=True)
class Finished:
    """A cell's results. `not_captured` says why it could not be timed in a CUDA graph."""

    cell: Cell
    results: list[Result]
    not_captured: str | None = None


@dataclass(frozen=True)
class Done:
    """The request is complete."""


@dataclass(frozen=True)
class Broken:
    """The request has failed, and the worker must be replaced."""

    message: str
    out_of_memory: bool = False


Reply = Described | Planned | Working | Compiled | Finished | Done | Broken
