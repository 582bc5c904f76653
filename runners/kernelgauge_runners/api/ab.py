"""Compares two commits by a paired A/B on this machine, and bisects a regression by a series of them."""

from __future__ import annotations

import math
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from kernelgauge.compare.report import Report
from kernelgauge.compare.sequential import FEWEST_FOR_CHANGE
from kernelgauge.detection.window import DEFAULT_MIN_EFFECT
from kernelgauge.document.units import Better
from kernelgauge.errors import UserError
from kernelgauge_kernels import SUITES
from kernelgauge_runners.ab.bisect import Bisection, Probe, bisect_commits
from kernelgauge_runners.ab.builds import Recipe
from kernelgauge_runners.ab.checkouts import CheckoutCache
from kernelgauge_runners.ab.compare import Comparison, SideSpec, compare_commits
from kernelgauge_runners.ab.interpreters import find_interpreter
from kernelgauge_runners.ab.rounds import Budget
from kernelgauge_runners.ab.workload import Workload
from kernelgauge_runners.api import Note, PartialResultError, ignore
from kernelgauge_runners.api.capture import check_unit
from kernelgauge_runners.api.run import measure_options
from kernelgauge_runners.capture.options import CaptureOptions
from kernelgauge_runners.context.git import GitError, Repository
from kernelgauge_runners.context.settings import Settings, load_settings
from kernelgauge_runners.delivery.results import Delivery
from kernelgauge_runners.delivery.spool import Spool
from kernelgauge_runners.interruption import StoppedError, catching_signals
from kernelgauge_runners.measuring.options import DeviceKind
from kernelgauge_runners.planning.filter_parser import parse_filter

_MOST_ROUNDS = 200
_LARGEST_MIN_EFFECT = 10


@dataclass(frozen=True)
class AbOptions:
    """What an A/B measures, and when it stops. What is not given comes from the settings.

    `min_effect` is a fraction, such as 0.02. `builds` are shell commands for each checkout; `[""]` means none.
    """

    suites: Sequence[str] = ()
    scripts: Sequence[str] = ()
    quick: bool = False
    cell_filter: str | None = None
    builds: Sequence[str] = ()
    min_effect: float | None = None
    max_rounds: int | None = None
    max_time: float | None = None
    cell_timeout: float | None = None
    device: DeviceKind | None = None
    timers: Sequence[str] = ()
    retime: bool = False
    unit: str | None = None
    better: Better | None = None


def compare_revisions(
    base: str,
    head: str | None = None,
    options: AbOptions | None = None,
    *,
    base_python: str | None = None,
    head_python: str | None = None,
    output: str | Path | None = None,
    note: Note = ignore,
) -> Comparison:
    """Measure two revisions in turn until each cell is decided. Without `head`, it is the working tree.

    `output` gets each round's run documents. If that fails, PartialResultError has the comparison.
    """
    options = options or AbOptions()
    sides = SideSpec(base, find_interpreter(base_python)), SideSpec(head, find_interpreter(head_python))
    if output is not None and not os.path.isdir(Path(output).parent):  # noqa: PTH112 - Path raises on a long name
        raise UserError(f"Cannot write {output}: its folder is missing.")
    delivery = Delivery(None, Spool.at(None), output, note)
    with prepare(options, note) as (checkouts, workload, budget):
        left_out = note_left_out_scripts(options, note)
        comparison = compare_commits(checkouts, *sides, workload, budget)
    comparison.report.notes += left_out
    require_cells(comparison.report, options)
    if output is not None:
        delivery.save(*comparison.run.documents(comparison.base, comparison.head))
        try:
            delivery.send()
        except UserError as error:
            raise PartialResultError(str(error), comparison) from None
    return comparison


def bisect_revisions(
    good: str,
    bad: str,
    options: AbOptions | None = None,
    *,
    note: Note = ignore,
    on_probe: Callable[[Probe], None] = ignore,
) -> Bisection:
    """Find the commit after `good`, and up to `bad`, that made cells slower or made them fail."""
    options = options or AbOptions()
    with prepare(options, note) as (checkouts, workload, budget):
        note_left_out_scripts(options, note)
        bisection = bisect_commits(checkouts, good, bad, workload, budget, on_probe)
    require_cells(bisection.ends, options)
    return bisection


@contextmanager
def prepare(options: AbOptions, note: Note) -> Iterator[tuple[CheckoutCache, Workload, Budget]]:
    """Set up A/Bs of the working directory's repository. Inside the block, a signal stops the work at a safe point."""
    try:
        repository = Repository.containing(Path.cwd())
    except GitError as error:
        raise UserError(f"Cannot check out commits: {error}") from None
    settings = load_settings()
    recipe = replace(Recipe.of(settings, repository.root), overrides_commits=False)
    if options.builds:  # the settings' sources are those of the settings' command
        recipe = replace(recipe, command=_join_commands(options.builds), sources=(), overrides_commits=True)
    workload, budget = _workload(options, settings, repository), _budget(options, settings)
    with catching_signals() as stop:
        try:
            yield CheckoutCache(repository, recipe, note, stop), workload, budget
        except (StoppedError, UserError) as error:
            if stop.asked or isinstance(error, StoppedError):
                raise UserError("Stopped before there was an answer.") from None
            raise


def _workload(options: AbOptions, settings: Settings, repository: Repository) -> Workload:
    if options.suites and options.scripts:
        raise UserError("Name suites or scripts, not both.")
    suites = options.suites or ([] if options.scripts else settings.suites)
    scripts = options.scripts or ([] if suites else settings.scripts)
    if scripts and (options.device or options.timers):
        raise UserError("--device and --timer are for suites; a script chooses its own.")
    if not scripts and (options.retime or options.unit is not None or options.better):
        raise UserError("--retime, --unit and --better are for scripts.")
    check_unit(options.unit)
    if options.cell_filter:
        parse_filter(options.cell_filter)  # a mistake shows before anything is built
    measuring = measure_options(options.device, options.timers, options.cell_timeout, settings)
    return Workload(
        suites=tuple(suites),
        scripts=tuple(scripts),
        built_in=SUITES,
        folder=Path.cwd().relative_to(repository.root),
        quick=options.quick,
        cell_filter=options.cell_filter or None,
        measuring=measuring,
        capturing=CaptureOptions(
            retime=options.retime or settings.retime,
            unit=options.unit,
            better=options.better,
            cell_timeout=measuring.cell_timeout,
            packages=measuring.packages,
            hooks=settings.hooks,
        ),
    )


def _budget(options: AbOptions, settings: Settings) -> Budget:
    rounds = Budget.rounds if options.max_rounds is None else options.max_rounds
    if not FEWEST_FOR_CHANGE <= rounds <= _MOST_ROUNDS:
        raise UserError(f"--max-rounds must be from {FEWEST_FOR_CHANGE}, which a change needs, to {_MOST_ROUNDS}.")
    if options.max_time is not None and not options.max_time > 0:
        raise UserError(f"--max-time must be a number of seconds above zero, not {options.max_time:g}.")
    if options.min_effect is not None and not 0 < options.min_effect <= _LARGEST_MIN_EFFECT:
        raise UserError(f"--min-effect needs a size such as 2% or 0.02, not {options.min_effect:.0%}.")
    effect = options.min_effect or settings.min_effect or DEFAULT_MIN_EFFECT
    return Budget(rounds, options.max_time or math.inf, lambda _: effect)


def _join_commands(commands: Sequence[str]) -> str:
    """One script, which ends at the first command that fails. `sh -e` alone would go on after `false && make`."""
    given = list(filter(None, commands))
    return "\n".join(f"sh -ec {shlex.quote(one)}" for one in given) if len(given) > 1 else "".join(given)


def note_left_out_scripts(options: AbOptions, note: Note) -> list[str]:
    """If the settings have both suites and scripts, say that only the suites are measured, and return that note."""
    settings = load_settings()
    if options.suites or options.scripts or not (settings.suites and settings.scripts):
        return []
    sentence = f"The settings' scripts are left out, as they have suites too; pass --script {settings.scripts[0]}."
    note(sentence)
    return [sentence]


def require_cells(report: Report, options: AbOptions) -> None:
    if report.items:
        return
    if options.cell_filter:
        raise UserError(f"The filter {options.cell_filter!r} matches no cell on either side.")
    raise UserError("There is no cell to measure on either side.")
