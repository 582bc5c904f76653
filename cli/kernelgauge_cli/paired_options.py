"""Options that `ab` and `bisect` share."""

from __future__ import annotations

from typing import Annotated

import typer

from kernelgauge_cli.commands.run import DeviceChoice
from kernelgauge_cli.options import BetterChoice

_WHAT = "What to measure (by default, what the settings name)"
_BUDGET = "When to stop"
_SUITES = "For suites"
_SCRIPTS = "For scripts"

SuitesOption = Annotated[
    list[str] | None,
    typer.Option("--suite", metavar="SUITE", help="As for run. Repeatable.", rich_help_panel=_WHAT),
]
ScriptsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--script",
        metavar="SCRIPT",
        help="As for capture; quote it with its arguments. Repeatable.",
        rich_help_panel=_WHAT,
    ),
]
QuickOption = Annotated[bool, typer.Option("--quick", help="Only the quick cells.", rich_help_panel=_WHAT)]
BuildOption = Annotated[
    list[str] | None,
    typer.Option("--build", metavar="COMMAND", help="Run this in each checkout first; '' for nothing. Repeatable."),
]
MinEffectOption = Annotated[
    str | None,
    typer.Option(
        "--min-effect", metavar="SIZE", help="The smallest change that counts: 2%, or 0.02.", rich_help_panel=_BUDGET
    ),
]
MaxRoundsOption = Annotated[
    int | None,
    typer.Option("--max-rounds", metavar="N", help="Of a comparison; 16 unless given.", rich_help_panel=_BUDGET),
]
MaxTimeOption = Annotated[
    float | None,
    typer.Option(
        "--max-time", metavar="SECONDS", help="After which a comparison begins no round.", rich_help_panel=_BUDGET
    ),
]
CellTimeoutOption = Annotated[
    float | None,
    typer.Option("--cell-timeout", metavar="SECONDS", help="When a cell counts as hung.", rich_help_panel=_BUDGET),
]
DeviceOption = Annotated[
    DeviceChoice | None, typer.Option("--device", help="By default cuda, if there is a GPU.", rich_help_panel=_SUITES)
]
TimersOption = Annotated[
    list[str] | None, typer.Option("--timer", metavar="NAME", help="As for run. Repeatable.", rich_help_panel=_SUITES)
]
RetimeOption = Annotated[
    bool, typer.Option("--retime", help="Replace Triton's timers with cupti-cold.", rich_help_panel=_SCRIPTS)
]
UnitOption = Annotated[
    list[str] | None,
    typer.Option("--unit", metavar="UNIT", help="Where a report's ylabel does not say.", rich_help_panel=_SCRIPTS),
]
BetterOption = Annotated[
    list[BetterChoice] | None,
    typer.Option("--better", metavar="lower|higher", help="For a unit such as tokens/s.", rich_help_panel=_SCRIPTS),
]
