"""What a supervisor and its worker say to each other. Each request gets replies that end in `Done` or `Broken`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from kernelgauge.cells import Cell
from kernelgauge.document import Device, Result
from kernelgauge_runners.evidence.environment import Environment
from kernelgauge_runners.planning.suites import PlannedCell


@dataclass(frozen=True)
class Describe:
    """Choose the device and describe it, as the suites in `sources` leave it."""

    device: str | None
    sources: tuple[str, ...]
    packages: tuple[str, ...]


@dataclass(frozen=True)
class Prepare:
    """Take the device, or fail before any cell can be blamed."""

    device: str


@dataclass(frozen=True)
class Measure:
    """Cells of one case."""

    cells: tuple[PlannedCell, ...]
    device: str
    timers: tuple[str, ...]


@dataclass(frozen=True)
class Compile:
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
    cells: list[PlannedCell]


@dataclass(frozen=True)
class Described:
    kind: str
    device: Device
    environment: Environment


@dataclass(frozen=True)
class Working:
    """Whom to blame if the worker is lost. A `shared` step fails all of its cells; otherwise only one is at fault."""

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
    cell: Cell
    results: list[Result]
    not_captured: str | None = None


@dataclass(frozen=True)
class Done:
    pass


@dataclass(frozen=True)
class Broken:
    """The worker is unfit for more."""

    message: str
    out_of_memory: bool = False


Reply = Described | Planned | Working | Compiled | Finished | Done | Broken
