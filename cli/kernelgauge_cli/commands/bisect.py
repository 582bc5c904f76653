"""`kernelgauge bisect`"""

from __future__ import annotations

from typing import Annotated

import typer

from kernelgauge_cli import options
from kernelgauge_cli.options import option
from kernelgauge_cli.terminal import note

app = typer.Typer()


@app.command()
def bisect(
    good: Annotated[str, typer.Argument(metavar="GOOD", help="A commit, branch or tag from before the regression.")],
    bad: Annotated[str, typer.Argument(metavar="BAD", help="A commit, branch or tag that has the regression.")],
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
    as_json: Annotated[bool, option("--json", None, "Print the outcome and every step as JSON.")] = False,
) -> None:
    """Find the commit that made cells slower, or made them fail, by paired A/Bs on this machine. Needs no server.

    Exits 0 if it names one commit, and 2 if it cannot.
    """
    from kernelgauge_cli.bisection_report import note_probe, print_bisection
    from kernelgauge_runners.api.ab import AbOptions, bisect_revisions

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
    bisection = bisect_revisions(good, bad, ab_options, note=note, on_probe=note_probe)
    print_bisection(bisection, as_json)
    raise typer.Exit(0 if bisection.culprit else options.EXIT_NO_ANSWER)
