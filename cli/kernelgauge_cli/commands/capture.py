"""`kernelgauge capture`"""

from __future__ import annotations

import os
import shlex
import shutil
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from kernelgauge.errors import UserError
from kernelgauge_cli import options
from kernelgauge_cli.terminal import note, output_to_stderr

if TYPE_CHECKING:
    from kernelgauge_runners.capture.options import Job

app = typer.Typer()

_COMMAND = "kernelgauge.command"
_LABELS = "Where a report's ylabel does not say"


class _KeepingCommandApart(TyperCommand):
    """The parser would drop the `--`, and mix what follows it with the scripts."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--" in args:
            args, ctx.meta[_COMMAND] = args[: args.index("--")], args[args.index("--") + 1 :]
        return super().parse_args(ctx, args)


@app.command(cls=_KeepingCommandApart)
def capture(
    invocation: typer.Context,
    scripts: Annotated[
        list[str] | None,
        typer.Argument(metavar="SCRIPT", help="Python scripts; by default those in the settings. Or -- and a command."),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Set SGLang's CI mode.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Clear SGLang's CI mode.")] = False,
    filters: options.FilterOption = None,
    retime: Annotated[bool, typer.Option("--retime", help="Replace Triton's timers with cupti-cold.")] = False,
    cell_timeout: Annotated[float | None, typer.Option(metavar="SECONDS", help="When a cell counts as hung.")] = None,
    all_rows: Annotated[bool, typer.Option("--all-rows", help="Do not shorten long tables.")] = False,
    output: options.OutputOption = None,
    units: Annotated[
        list[str] | None, typer.Option("--unit", metavar="UNIT", help="Such as us or GB/s.", rich_help_panel=_LABELS)
    ] = None,
    directions: Annotated[
        list[options.BetterChoice] | None,
        typer.Option("--better", metavar="lower|higher", help="For a unit such as tokens/s.", rich_help_panel=_LABELS),
    ] = None,
    server: options.ServerOption = None,
    project: options.ProjectOption = None,
    token: options.TokenOption = None,
    spool: options.SpoolOption = None,
    commit: options.CommitOption = None,
    branch: options.BranchOption = None,
    pull_request: options.PullRequestOption = None,
    base: options.BaseOption = None,
    purpose: options.PurposeOption = None,
) -> None:
    """Run unmodified benchmark scripts and keep what they measure."""
    from kernelgauge.document import FAILED_STATUSES
    from kernelgauge_cli import run_steps
    from kernelgauge_cli.delivery import Delivery
    from kernelgauge_runners.capture import supervisor
    from kernelgauge_runners.capture.options import CaptureOptions
    from kernelgauge_runners.context.run_context import Overrides, detect_context
    from kernelgauge_runners.context.settings import load_settings
    from kernelgauge_runners.delivery.destination import find_destination
    from kernelgauge_runners.delivery.spool import Spool
    from kernelgauge_runners.interruption import catching_signals

    expression = options.joined_filter(filters)
    settings = load_settings()
    command = invocation.meta.get(_COMMAND, [])
    jobs = _jobs(scripts or [], command, settings.scripts)
    if quick and full:
        raise UserError("--quick and --full exclude each other.")
    unit, better = options.only_one("--unit", units), options.only_one("--better", directions)
    if unit is not None and not (unit.strip() and unit.isprintable()):
        raise UserError("--unit needs a unit, such as us or GB/s.")
    capturing = CaptureOptions(
        sweep="quick" if quick else "full" if full else None,
        cell_filter=expression,
        retime=retime,
        unit=unit,
        better=better.value if better else None,
        cell_timeout=run_steps.choose_cell_timeout(cell_timeout, settings),
        packages=tuple(settings.packages),
    )
    context = detect_context(Overrides(commit, branch, pull_request, base, purpose.value if purpose else None))
    destination = find_destination(server, project, token, settings, context.repository_name)
    delivery = Delivery(destination, Spool.at(spool or settings.spool), output)

    note(f"Capturing {context.describe()}.")
    with catching_signals():  # a second Ctrl-C must wait until the results are on disk
        with output_to_stderr() if delivery.uses_standard_output else nullcontext():
            captured = supervisor.capture(jobs, capturing, note)
        measurement = captured.measurement
        origin = {"command": "capture", "sources": captured.sources, "quick": captured.quick}
        document = run_steps.document_of(measurement, context, origin) if measurement.results else None
        if document:
            delivery.keep(document)
    problems = [*captured.problems, *(["The capture was interrupted."] if measurement.interrupted else [])]
    for problem in problems[:-1]:
        note(problem)
    if document:
        run_steps.show_and_send(document, delivery, all_rows)
    if problems or not measurement.results:
        raise UserError(problems[-1] if problems else "No script finished a cell.")
    if any(result.status in FAILED_STATUSES for result in measurement.results):
        raise typer.Exit(run_steps.EXIT_FAILED_CELL)


def _jobs(scripts: list[str], command: list[str], usual: list[str]) -> list[Job]:
    from kernelgauge_runners.capture.options import Job

    if scripts and command:
        raise UserError("Name scripts or a command, not both; for a script's own arguments, write -- SCRIPT ARGUMENTS.")
    if command:
        return [Job(tuple(command), is_script=command[0].endswith(".py"))]
    if not (scripts or usual):
        raise UserError("Name the scripts to capture, or after -- a command that starts them.")
    jobs = []
    for text in scripts or usual:
        try:
            words = [text] if os.path.exists(text) else shlex.split(text) or [text]  # noqa: PTH110 - Path can raise
        except ValueError as error:
            raise UserError(f"Cannot split {text!r} into words: {str(error).lower()}.") from None
        # A program beside other arguments, as in `capture python bench.py`, lacks its `--`.
        is_program = bool(shutil.which(words[0])) and (len(words) > 1 or len(scripts) <= 1)
        jobs.append(Job(tuple(words), is_script=words[0].endswith(".py") or not is_program))
    return list(dict.fromkeys(jobs))
