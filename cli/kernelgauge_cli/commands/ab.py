"""`kernelgauge ab`"""

from __future__ import annotations

from typing import Annotated

import typer

from kernelgauge_cli import options
from kernelgauge_cli import paired_options as paired
from kernelgauge_cli.answers import FormatOption, JsonOption, chosen_format

app = typer.Typer()

_PYTHON = "An interpreter or a virtual environment for the {}; by default this one."


@app.command()
def ab(
    base: Annotated[str, typer.Argument(metavar="BASE", help="A commit, branch or tag.")],
    head: Annotated[str | None, typer.Argument(metavar="[HEAD]", help="By default the working tree.")] = None,
    suites: paired.SuitesOption = None,
    scripts: paired.ScriptsOption = None,
    quick: paired.QuickOption = False,
    filters: options.FilterOption = None,
    builds: paired.BuildOption = None,
    base_python: Annotated[str | None, typer.Option(metavar="PYTHON", help=_PYTHON.format("base"))] = None,
    head_python: Annotated[str | None, typer.Option(metavar="PYTHON", help=_PYTHON.format("head"))] = None,
    min_effect: paired.MinEffectOption = None,
    max_rounds: paired.MaxRoundsOption = None,
    max_time: paired.MaxTimeOption = None,
    cell_timeout: paired.CellTimeoutOption = None,
    device: paired.DeviceOption = None,
    timers: paired.TimersOption = None,
    retime: paired.RetimeOption = False,
    units: paired.UnitOption = None,
    directions: paired.BetterOption = None,
    all_rows: Annotated[bool, typer.Option("--all-rows", help="Show every series, unchanged ones too.")] = False,
    output_format: FormatOption = None,
    as_json: JsonOption = False,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Also write each round's run documents.")
    ] = None,
) -> None:
    """Measure two commits in turn on this machine, until each cell is slower, faster or the same. Needs no server.

    Exits 1 for a regression or a cell that fails only at the head, and 2 if nothing could be decided.
    """
    from kernelgauge_cli import paired_steps
    from kernelgauge_cli.compare_steps import print_report
    from kernelgauge_runners.ab.compare import SideSpec, compare_commits
    from kernelgauge_runners.ab.interpreters import find_interpreter

    expression = options.joined_filter(filters)
    chosen = chosen_format(output_format, as_json)
    contenders = SideSpec(base, find_interpreter(base_python)), SideSpec(head, find_interpreter(head_python))
    paired_steps.check_output(output)
    unit, better = options.only_one("--unit", units), options.only_one("--better", directions)
    wishes = paired_steps.Wishes(
        suites, scripts, quick, expression, builds, min_effect, max_rounds, max_time, cell_timeout,
        device.value if device else None, timers, retime, unit, better.value if better else None,
    )  # fmt: skip
    with paired_steps.prepare(wishes) as (workshop, workload, budget):
        for sentence in (scope := paired_steps.notes_on_scope(wishes)):
            workshop.note(sentence)
        comparison = compare_commits(workshop, *contenders, workload, budget)
    comparison.report.notes += scope
    paired_steps.require_cells(comparison.report, expression)
    try:
        print_report(comparison.report, chosen, all_rows)
    finally:
        paired_steps.write_rounds(comparison, output)
    raise typer.Exit(paired_steps.exit_code(comparison))
