"""`kernelgauge run`"""

from __future__ import annotations

import sys
from enum import Enum
from typing import Annotated

import typer

from kernelgauge.errors import UserError
from kernelgauge_cli import options
from kernelgauge_cli.terminal import output_to_stderr
from kernelgauge_runners.timers import TIMERS

app = typer.Typer()

_MEASURING = "Measuring"
_GPU_TIMERS = ", ".join(TIMERS["cuda"])


class DeviceChoice(str, Enum):
    cuda = "cuda"
    cpu = "cpu"


@app.command()
def run(
    suites: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SUITE",
            help="Built-in benchmarks, modules or files. By default those in the settings, else all built-in ones.",
        ),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Only each axis' quick values.")] = False,
    filters: options.FilterOption = None,
    shards: Annotated[
        list[str] | None,
        typer.Option("--shard", metavar="I/N|auto", help="Only share I of N, from 1; auto asks the scheduler or CI."),
    ] = None,
    list_only: Annotated[bool, typer.Option("--list", help="Print the cells and measure nothing.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="With --list: as a JSON array.")] = False,
    all_rows: Annotated[bool, typer.Option("--all-rows", help="Do not shorten long tables.")] = False,
    output: options.OutputOption = None,
    device: Annotated[
        DeviceChoice | None, typer.Option(help="By default cuda, if there is a GPU.", rich_help_panel=_MEASURING)
    ] = None,
    timers: Annotated[
        list[str] | None,
        typer.Option(
            "--timer", metavar="NAME", help=f"On a GPU: {_GPU_TIMERS}. Repeatable.", rich_help_panel=_MEASURING
        ),
    ] = None,
    cell_timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="When a cell counts as hung.", rich_help_panel=_MEASURING),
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
    """Measure suites, and send the results to a server if one is named."""
    from kernelgauge_cli import run_steps
    from kernelgauge_cli.delivery import Delivery
    from kernelgauge_runners.context.run_context import Overrides, detect_context
    from kernelgauge_runners.context.settings import load_settings
    from kernelgauge_runners.delivery.destination import find_destination
    from kernelgauge_runners.delivery.spool import Spool

    expression, shard = options.joined_filter(filters), options.only_one("--shard", shards)
    if as_json and not list_only:
        raise UserError("--json goes with --list; for a run's results as JSON, pass --output - instead.")
    settings = load_settings()
    if settings.scripts and not (suites or settings.suites):
        raise UserError("The settings have scripts and no suites; run `kernelgauge capture`, or name a suite.")
    if list_only:
        with output_to_stderr():
            plan = run_steps.make_plan(suites or settings.suites, quick, expression, shard)
        run_steps.print_plan(plan, as_json)
        return

    sys.stderr = run_steps.forgiving(sys.stderr)
    context = detect_context(Overrides(commit, branch, pull_request, base, purpose.value if purpose else None))
    destination = find_destination(server, project, token, settings, context.repository_name)
    delivery = Delivery(destination, Spool.at(spool or settings.spool), output)
    measuring = run_steps.measure_options(device.value if device else None, timers, cell_timeout, settings)
    with output_to_stderr():
        plan = run_steps.make_plan(suites or settings.suites, quick, expression, shard)
    document = run_steps.measure_and_keep(plan, measuring, context, delivery)
    run_steps.show_and_send(document, delivery, all_rows)
    raise typer.Exit(run_steps.exit_code(document, plan))
