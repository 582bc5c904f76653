"""The options that several commands share, the parsing of their values, and the exit codes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

from kernelgauge.errors import UserError
from kernelgauge_cli.parsing import FlagGroup
from kernelgauge_runners.timers import TIMERS

EXIT_FAILED = 1  # a regression, a failed cell or an unfit host
EXIT_NO_ANSWER = 2  # also bad usage, and any other error

DEFAULT_DATABASE = "sqlite:///kernelgauge.db"
LARGEST_ID = 2**31 - 1


class Format(str, Enum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"


class DeviceChoice(str, Enum):
    cuda = "cuda"
    cpu = "cpu"


class BetterChoice(str, Enum):
    LOWER = "lower"  # str has a method called lower
    HIGHER = "higher"


class PurposeChoice(str, Enum):
    history = "history"
    pull_request = "pull_request"
    local = "local"


def option(flag: str, metavar: str | None, help_text: str, panel: str | None = None, **more: Any) -> Any:
    """A Typer option. `panel` is the heading that it is listed under."""
    return typer.Option(flag, metavar=metavar, help=help_text, rich_help_panel=panel, **more)


# Where results go and come from.

Server = Annotated[
    str | None,
    option("--server", "URL", "The server; by default the one in the settings.", envvar="KERNELGAUGE_SERVER"),
]
Project = Annotated[
    str | None,
    option(
        "--project",
        "NAME",
        "The project on the server; by default the one in the settings, else the repository's name.",
        envvar="KERNELGAUGE_PROJECT",
    ),
]
Token = Annotated[
    str | None,
    option(
        "--token",
        "TOKEN",
        "The access token. Prefer the variable, since other users can see a command's arguments.",
        envvar="KERNELGAUGE_TOKEN",
    ),
]
Spool = Annotated[
    Path | None,
    option("--spool", "FOLDER", "The folder where runs wait until a server has them.", envvar="KERNELGAUGE_SPOOL"),
]
Database = Annotated[str, option("--db", "URL", "The database: a SQLite or PostgreSQL URL.", envvar="KERNELGAUGE_DB")]
Output = Annotated[
    str | None,
    typer.Option("--output", "-o", metavar="FILE", help="Also write the run document to this file; - prints it."),
]

# What is printed.

FORMAT_HELP = "The output's format; by default a table."
Json = Annotated[bool, option("--json", None, "Short for --format json.")]
AllResults = Annotated[bool, option("--all-rows", None, "Do not shorten long tables.")]
AllSeries = Annotated[bool, option("--all-rows", None, "Show every series, unchanged ones too.")]
Gpus = Annotated[
    list[str] | None, option("--gpu", "NAME", "Only this GPU model; a unique part of its name will do. Repeatable.")
]
Benchmarks = Annotated[list[str] | None, option("--benchmark", "NAME", "Only this benchmark. Repeatable.")]

# A run's place in history.

_PLACE = "Place in history (detected from git and CI unless given)"

Commit = Annotated[str | None, option("--commit", "SHA", "The commit that is measured.", _PLACE)]
Branch = Annotated[str | None, option("--branch", "NAME", "The commit's branch.", _PLACE)]
PullRequest = Annotated[
    int | None, option("--pull-request", "N", "The pull request's number.", _PLACE, min=1, max=LARGEST_ID)
]
Base = Annotated[str | None, option("--base", "SHA", "The commit that the pull request builds on.", _PLACE)]
Purpose = Annotated[
    PurposeChoice | None, option("--purpose", None, "What the run is for. Only history runs form baselines.", _PLACE)
]

# What is measured, and how.

_SUITES = "Measuring suites"
_SCRIPTS = "Measuring scripts"

Filters = Annotated[
    list[str] | None,
    option("--filter", "EXPR", "Only the cells that match, as in 'provider=triton and dim>=4096'. Repeatable."),
]
Quick = Annotated[
    bool, option("--quick", None, "Only the quick cells: each axis' quick values, or a script's CI mode.")
]
Changed = Annotated[
    bool, option("--changed", None, "In a pull request, only what its changes can affect, by paths in the settings.")
]
CellTimeout = Annotated[
    float | None,
    option("--cell-timeout", "SECONDS", "Count a cell as hung after this long; by default as in the settings, or 300."),
]
Device = Annotated[
    DeviceChoice | None, option("--device", None, "Where to measure; by default cuda, if there is a GPU.", _SUITES)
]
Timers = Annotated[
    list[str] | None,
    option(
        "--timer",
        "NAME",
        f"How to time. On a GPU: {', '.join(TIMERS['cuda'])}. The first is the default. Repeatable.",
        _SUITES,
    ),
]
Retime = Annotated[bool, option("--retime", None, "Replace the script's timers with cupti-cold.", _SCRIPTS)]
Unit = Annotated[
    str | None,
    option("--unit", "UNIT", "The unit, such as us or GB/s, for a report whose ylabel has none.", _SCRIPTS),
]
Better = Annotated[
    BetterChoice | None,
    option("--better", "lower|higher", "Which direction is better, for a unit that does not tell.", _SCRIPTS),
]

# For `ab`, `bisect`, `explain` and `backfill`.

_BUDGET = "When to stop"
_PYTHON = "The interpreter or virtual environment that runs the {}; by default this one."

BasePython = Annotated[str | None, option("--base-python", "PYTHON", _PYTHON.format("base"))]
HeadPython = Annotated[str | None, option("--head-python", "PYTHON", _PYTHON.format("head"))]
Suites = Annotated[
    list[str] | None,
    option("--suite", "SUITE", "A suite, as for run; by default those in the settings. Repeatable.", _SUITES),
]
Scripts = Annotated[
    list[str] | None,
    option("--script", "SCRIPT", "A script, as for capture; quote it with its arguments. Repeatable.", _SCRIPTS),
]
Builds = Annotated[
    list[str] | None,
    option(
        "--build", "COMMAND", "Build each checkout with this, in place of the settings' build; '' for none. Repeatable."
    ),
]
MinEffect = Annotated[
    str | None,
    option(
        "--min-effect",
        "SIZE",
        "The smallest change that counts, as 5% or 0.05; by default as in the settings, or 2%.",
        _BUDGET,
    ),
]
MaxRounds = Annotated[int | None, option("--max-rounds", "N", "The most rounds of one A/B; by default 16.", _BUDGET)]
MaxTime = Annotated[
    float | None, option("--max-time", "SECONDS", "Begin no further round of an A/B after this long.", _BUDGET)
]


def value_of(choice: Enum | None) -> Any:
    return None if choice is None else choice.value


def chosen_format(
    named: Annotated[Format | None, option("--format", None, FORMAT_HELP)] = None, as_json: Json = False
) -> Format:
    if as_json and named not in (None, Format.json):
        raise UserError("--json and --format ask for different things; pass one of them.")
    return Format.json if as_json else named or Format.table


def joined_filter(expressions: Sequence[str] | None) -> str | None:
    """One filter that matches what all of them do."""
    from kernelgauge_runners.planning.filter_parser import parse_filter

    given = [parse_filter(text).text for text in expressions or () if text]
    return " and ".join(f"({text})" for text in given) if len(given) > 1 else next(iter(given), None)


def _parse_min_effect(text: str | None) -> float | None:
    if text is None:
        return None
    is_percent = text.endswith("%")
    try:
        size = float(text.removesuffix("%")) / (100 if is_percent else 1)
    except ValueError:
        size = math.nan
    if not (size > 0 and (is_percent or size < 1)):  # a bare 2 is more likely 2% than 200%
        raise UserError(f"--min-effect needs a size such as 2% or 0.02, not {text!r}.")
    return size


def is_standard_output(output: str | None) -> bool:
    """Whether `--output` names standard output. Then the tables must go to standard error."""
    return output in ("-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")


def _access(server: Server = None, project: Project = None, token: Token = None) -> dict[str, str | None]:
    return {"server": server, "project": project, "token": token}


def _overrides(
    commit: Commit = None,
    branch: Branch = None,
    pull_request: PullRequest = None,
    base: Base = None,
    purpose: Purpose = None,
) -> object:
    from kernelgauge_runners.context.run_context import Overrides

    return Overrides(commit, branch, pull_request, base, value_of(purpose))


def _workload(
    suites: Suites = None,
    scripts: Scripts = None,
    quick: Quick = False,
    filters: Filters = None,
    builds: Builds = None,
    cell_timeout: CellTimeout = None,
    device: Device = None,
    timers: Timers = None,
    retime: Retime = False,
    unit: Unit = None,
    better: Better = None,
) -> object:
    from kernelgauge_runners.api.ab import AbOptions

    return AbOptions(
        suites=suites or (),
        scripts=scripts or (),
        quick=quick,
        cell_filter=joined_filter(filters),
        builds=builds or (),
        cell_timeout=cell_timeout,
        device=value_of(device),
        timers=timers or (),
        retime=retime,
        unit=unit,
        better=value_of(better),
    )


def _ab_limits(min_effect: MinEffect = None, max_rounds: MaxRounds = None, max_time: MaxTime = None) -> dict[str, Any]:
    return {"min_effect": _parse_min_effect(min_effect), "max_rounds": max_rounds, "max_time": max_time}


# Groups of flags. Their types are not named here, because importing those would slow every command's start.
AccessFlags = Annotated[Any, FlagGroup(_access)]  # the keyword arguments `server`, `project` and `token`
OverrideFlags = Annotated[Any, FlagGroup(_overrides)]
WorkloadFlags = Annotated[Any, FlagGroup(_workload)]  # an `AbOptions`
AbLimitFlags = Annotated[Any, FlagGroup(_ab_limits)]  # its other fields
FormatFlags = Annotated[Format, FlagGroup(chosen_format)]
