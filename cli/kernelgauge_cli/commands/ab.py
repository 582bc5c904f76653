"""`kernelgauge ab`"""

from __future__ import annotations

from typing import Annotated

import typer

from kernelgauge.errors import UserError
from kernelgauge_cli import options
from kernelgauge_cli.options import option
from kernelgauge_cli.terminal import note

app = typer.Typer()

_PYTHON = "The interpreter or virtual environment that runs the {}; by default this one."


@app.command()
def ab(
    base: Annotated[str, typer.Argument(metavar="BASE", help="The commit, branch or tag to compare against.")],
    head: Annotated[
        str | None, typer.Argument(metavar="HEAD", help="The one to judge; by default the working tree.")
    ] = None,
    suites: options.Suites = None,
    scripts: options.Scripts = None,
    quick: options.Quick = False,
    filters: options.Filters = None,
    builds: options.Builds = None,
    min_effect: options.MinEffect = None,
    max_rounds: options.MaxRounds = None,
    max_time: options.MaxTime = None,
    cell_timeout: options.CellTimeout = None,
    device: options.Device = None,
    timers: options.Timers = None,
    retime: options.Retime = False,
    units: options.Unit = None,
    directions: options.Better = None,
    base_python: Annotated[str | None, option("--base-python", "PYTHON", _PYTHON.format("base"))] = None,
    head_python: Annotated[str | None, option("--head-python", "PYTHON", _PYTHON.format("head"))] = None,
    all_rows: options.AllSeries = False,
    output_format: options.OutputFormat = None,
    as_json: options.Json = False,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="Also write each round's run documents to this file."),
    ] = None,
) -> None:
    """Measure two commits in turn on this machine, until each cell is slower, faster or the same. Needs no server.

    Exits 1 for a regression or a cell that fails only at the head, and 2 if nothing could be decided.
    """
    from kernelgauge_cli.reports import print_comparison
    from kernelgauge_runners.api import PartialResultError
    from kernelgauge_runners.api.ab import AbOptions, compare_revisions

    ab_options = AbOptions(
        suites=suites or (),
        scripts=scripts or (),
        quick=quick,
        cell_filter=options.joined_filter(filters),
        builds=builds or (),
        min_effect=options.parse_min_effect(min_effect),
        max_rounds=max_rounds,
        max_time=max_time,
        cell_timeout=cell_timeout,
        device=options.value_of(device),
        timers=timers or (),
        retime=retime,
        unit=options.only_one("--unit", units),
        better=options.value_of(options.only_one("--better", directions)),
    )
    chosen = options.chosen_format(output_format, as_json)
    if output == "-":
        raise UserError("--output needs a file here, because the report goes to standard output.")
    try:
        comparison = compare_revisions(
            base, head, ab_options, base_python=base_python, head_python=head_python, output=output, note=note
        )
    except PartialResultError as error:
        print_comparison(error.result.report, chosen, all_rows)
        raise
    print_comparison(comparison.report, chosen, all_rows)
    if comparison.report.verdict in ("regressed", "failed"):
        raise typer.Exit(options.EXIT_FAILED)
    if comparison.report.verdict not in ("clean", "improved") or comparison.run.interrupted:
        raise typer.Exit(options.EXIT_NO_ANSWER)
