"""`kernelgauge bisect`"""

from __future__ import annotations

from typing import Annotated

import typer

from kernelgauge_cli import options
from kernelgauge_cli import paired_options as paired

app = typer.Typer()


@app.command()
def bisect(
    good: Annotated[str, typer.Argument(metavar="GOOD", help="A commit, branch or tag from before the regression.")],
    bad: Annotated[str, typer.Argument(metavar="BAD", help="One that has it.")],
    suites: paired.SuitesOption = None,
    scripts: paired.ScriptsOption = None,
    quick: paired.QuickOption = False,
    filters: options.FilterOption = None,
    builds: paired.BuildOption = None,
    min_effect: paired.MinEffectOption = None,
    max_rounds: paired.MaxRoundsOption = None,
    max_time: paired.MaxTimeOption = None,
    cell_timeout: paired.CellTimeoutOption = None,
    device: paired.DeviceOption = None,
    timers: paired.TimersOption = None,
    retime: paired.RetimeOption = False,
    units: paired.UnitOption = None,
    directions: paired.BetterOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the outcome and every step as JSON.")] = False,
) -> None:
    """Find the commit that made cells slower, or made them fail, by paired A/Bs on this machine. Needs no server.

    Exits 0 if it names one commit, and 2 if it cannot.
    """
    from kernelgauge_cli import bisect_report, paired_steps
    from kernelgauge_runners.ab.bisect import bisect_commits

    expression = options.joined_filter(filters)
    unit, better = options.only_one("--unit", units), options.only_one("--better", directions)
    wishes = paired_steps.Wishes(
        suites, scripts, quick, expression, builds, min_effect, max_rounds, max_time, cell_timeout,
        device.value if device else None, timers, retime, unit, better.value if better else None,
    )  # fmt: skip
    with paired_steps.prepare(wishes) as (workshop, workload, budget):
        for sentence in paired_steps.notes_on_scope(wishes):
            workshop.note(sentence)
        bisection = bisect_commits(workshop, good, bad, workload, budget, bisect_report.note_probe)
    paired_steps.require_cells(bisection.ends, expression)
    bisect_report.print_bisection(bisection, workshop.repository, as_json)
    raise typer.Exit(0 if bisection.culprit else paired_steps.EXIT_NO_ANSWER)
