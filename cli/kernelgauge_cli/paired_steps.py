"""The steps that `kernelgauge ab` and `kernelgauge bisect` share."""

from __future__ import annotations

import math
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from kernelgauge.compare.report import Report
from kernelgauge.detection.window import DEFAULT_MIN_EFFECT
from kernelgauge.errors import UserError
from kernelgauge.paired.sequential import FEWEST_FOR_CHANGE
from kernelgauge.units import Better
from kernelgauge_cli.run_steps import measure_options
from kernelgauge_cli.terminal import note
from kernelgauge_kernels import SUITES
from kernelgauge_runners.ab.builds import Recipe
from kernelgauge_runners.ab.checkouts import CheckoutCache
from kernelgauge_runners.ab.compare import Comparison
from kernelgauge_runners.ab.rounds import Budget
from kernelgauge_runners.ab.workload import Workload
from kernelgauge_runners.capture.options import CaptureOptions
from kernelgauge_runners.context.git import GitError, Repository
from kernelgauge_runners.context.settings import Settings, load_settings
from kernelgauge_runners.delivery.files import write_atomically
from kernelgauge_runners.interruption import StoppedError, catching_signals
from kernelgauge_runners.planning.cell_filter import parse_filter

EXIT_REGRESSION = 1
EXIT_NO_ANSWER = 2

_MOST_ROUNDS = 200


@dataclass(frozen=True)
class Wishes:
    """The flags. What is not given comes from the settings."""

    suites: Sequence[str] | None = None
    scripts: Sequence[str] | None = None
    quick: bool = False
    expression: str | None = None
    builds: Sequence[str] | None = None
    min_effect: str | None = None
    max_rounds: int | None = None
    max_time: float | None = None
    cell_timeout: float | None = None
    device: str | None = None
    timers: list[str] | None = None
    retime: bool = False
    unit: str | None = None
    better: Better | None = None


@contextmanager
def prepare(wishes: Wishes) -> Iterator[tuple[CheckoutCache, Workload, Budget]]:
    """For the repository around the working directory. Inside the block, a signal stops the work at a safe point."""
    try:
        repository = Repository.containing(Path.cwd())
    except GitError as error:
        raise UserError(f"Cannot check out commits: {error}") from None
    settings = load_settings()
    recipe = replace(Recipe.of(settings, repository.root), is_binding=False)
    if wishes.builds:  # the settings' sources are those of the settings' command
        recipe = replace(recipe, command=_in_turn(wishes.builds), sources=(), is_binding=True)
    workload, budget = _workload(wishes, settings, repository), _budget(wishes, settings)
    with catching_signals() as stop:
        try:
            yield CheckoutCache(repository, recipe, note, stop), workload, budget
        except (StoppedError, UserError) as error:
            if stop.asked or isinstance(error, StoppedError):
                raise UserError("Stopped before there was an answer.") from None
            raise


def notes_on_scope(wishes: Wishes) -> list[str]:
    """Where the settings leave it to a default that a user may not expect."""
    if wishes.suites or wishes.scripts:
        return []
    settings = load_settings()
    if settings.suites and settings.scripts:
        return [f"The settings' scripts are left out, as they have suites too; pass --script {settings.scripts[0]}."]
    return []


def require_cells(report: Report, expression: str | None) -> None:
    if not report.items:
        cause = f"The filter {expression!r} matches no cell" if expression else "There is no cell to measure"
        raise UserError(f"{cause} on either side.")


def check_output(name: str | None) -> None:
    """Before anything is measured."""
    if name == "-":
        raise UserError("--output needs a file here, because the report goes to standard output.")
    if name is not None and (os.path.isdir(name or os.curdir) or not os.access(Path(name).parent, os.W_OK)):  # noqa: PTH112
        raise UserError(f"Cannot write {name!r}: it is a folder, or its folder is missing or read-only.")


def write_rounds(comparison: Comparison, name: str | None) -> None:
    if name is None:
        return
    documents = comparison.run.documents(comparison.base, comparison.head)
    lines = "".join(f"{one.model_dump_json(by_alias=True, exclude_none=True)}\n" for one in documents)
    try:
        write_atomically(Path(name), lines.encode())
    except OSError as error:
        raise UserError(f"Cannot write {name}: {error.strerror}.") from error


def exit_code(comparison: Comparison) -> int:
    if comparison.report.verdict in ("regressed", "failed"):
        return EXIT_REGRESSION
    is_answer = comparison.report.verdict in ("clean", "improved") and not comparison.run.interrupted
    return 0 if is_answer else EXIT_NO_ANSWER


def _workload(wishes: Wishes, settings: Settings, repository: Repository) -> Workload:
    if wishes.suites and wishes.scripts:
        raise UserError("Name suites or scripts, not both.")
    suites = wishes.suites or ([] if wishes.scripts else settings.suites)
    scripts = wishes.scripts or ([] if suites else settings.scripts)
    if scripts and (wishes.device or wishes.timers):
        raise UserError("--device and --timer are for suites; a script chooses its own.")
    if not scripts and (wishes.retime or wishes.unit is not None or wishes.better):
        raise UserError("--retime, --unit and --better are for scripts.")
    if wishes.unit is not None and not (wishes.unit.strip() and wishes.unit.isprintable()):
        raise UserError("--unit needs a unit, such as us or GB/s.")
    if wishes.expression:
        parse_filter(wishes.expression)
    measuring = measure_options(wishes.device, wishes.timers, wishes.cell_timeout, settings)
    return Workload(
        suites=tuple(suites),
        scripts=tuple(scripts),
        built_in=SUITES,
        folder=Path.cwd().relative_to(repository.root),
        quick=wishes.quick,
        cell_filter=wishes.expression or None,
        measuring=measuring,
        capturing=CaptureOptions(
            retime=wishes.retime,
            unit=wishes.unit,
            better=wishes.better,
            cell_timeout=measuring.cell_timeout,
            packages=measuring.packages,
        ),
    )


def _in_turn(commands: Sequence[str]) -> str:
    """One script, which ends at the first command that fails. `sh -e` alone would go on after `false && make`."""
    given = list(filter(None, commands))
    return "\n".join(f"sh -ec {shlex.quote(one)}" for one in given) if len(given) > 1 else "".join(given)


def _budget(wishes: Wishes, settings: Settings) -> Budget:
    rounds = Budget.rounds if wishes.max_rounds is None else wishes.max_rounds
    if not FEWEST_FOR_CHANGE <= rounds <= _MOST_ROUNDS:
        raise UserError(f"--max-rounds must be from {FEWEST_FOR_CHANGE}, which a change needs, to {_MOST_ROUNDS}.")
    if wishes.max_time is not None and not wishes.max_time > 0:
        raise UserError(f"--max-time must be a number of seconds above zero, not {wishes.max_time:g}.")
    effect = (settings.min_effect or DEFAULT_MIN_EFFECT) if wishes.min_effect is None else _size(wishes.min_effect)
    return Budget(rounds, wishes.max_time or math.inf, lambda _: effect)


def _size(text: str) -> float:
    is_percent = text.endswith("%")
    try:
        size = float(text.removesuffix("%")) / (100 if is_percent else 1)
    except ValueError:
        size = math.nan
    if not (0 < size <= 10 if is_percent else 0 < size < 1):  # a bare 2 is more likely 2% than 200%
        raise UserError(f"--min-effect needs a size such as 2% or 0.02, not {text!r}.")
    return size
