"""The jobs, the options and the result of a capture."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from kernelgauge.document.units import Better
from kernelgauge.redaction import redact_command
from kernelgauge_runners.measuring.options import Measurement, MeasureOptions


@dataclass(frozen=True)
class Job:
    """A Python script and its arguments, or any other command."""

    words: tuple[str, ...]
    is_script: bool = True

    def __str__(self) -> str:
        """Return the command line without its secrets."""
        words = redact_command(self.words)
        return words[0] if len(words) == 1 else shlex.join(words)


@dataclass(frozen=True)
class CaptureOptions:
    """How to run the jobs, and how to read what they report.

    Jobs run in `directory`, with `variables` on top of this process's environment, and scripts with `python`. They
    print to the descriptor `output`, or else where this process does. `unit` and `better` apply where a report's
    label names neither. `hooks` has a team's own file for each module to hook. Without `probes`, no worker is started
    to measure the card's bandwidth. `wrapper` goes in front of each command.
    """

    sweep: Literal["quick", "full"] | None = None
    cell_filter: str | None = None
    retime: bool = False
    unit: str | None = None
    better: Better | None = None
    cell_timeout: float = MeasureOptions.cell_timeout
    packages: tuple[str, ...] = ()
    hooks: Mapping[str, str] = field(default_factory=dict)
    python: str = sys.executable
    directory: Path | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    output: int | None = None
    probes: bool = True
    wrapper: tuple[str, ...] = ()


@dataclass(frozen=True)
class Capture:
    """What a capture found. `sources` has the script of each benchmark, and `problems` say why results are missing."""

    measurement: Measurement
    sources: dict[str, str]
    quick: bool
    problems: list[str]
