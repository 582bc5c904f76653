"""The options and the result of a measurement."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from kernelgauge.document.cells import Scalar
from kernelgauge.document.schema import Conditions, Device, Result

DeviceKind = Literal["cuda", "cpu"]


@dataclass(frozen=True)
class MeasureOptions:
    """How to measure. `device` defaults to a GPU if there is one, and `timers` to the device's default.

    A cell may spend `cell_timeout` seconds on each step, compilation included. Workers run `python` in `directory`,
    with `variables` on top of this process's environment.
    """

    device: DeviceKind | None = None
    timers: tuple[str, ...] = ()
    cell_timeout: float = 300.0
    packages: tuple[str, ...] = ()
    python: str = sys.executable
    directory: Path | None = None
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Measurement:
    """The results of one run, with the device and the software that gave them."""

    device: Device
    environment: dict[str, Scalar]
    local_builds: list[str]
    conditions: Conditions | None
    results: list[Result]
    interrupted: bool
    check_revision: int = 1  # a script's checks are its own
