"""`kernelgauge backfill`"""

from __future__ import annotations

from typing import Annotated

import typer

from kernelgauge_cli import options
from kernelgauge_cli.options import option
from kernelgauge_cli.parsing import App
from kernelgauge_cli.terminal import note

app = App()

_BUDGET = "When to stop"


@app.command()
def backfill(
    revisions: Annotated[
        str, typer.Argument(metavar="OLD..NEW", help="The commits to search, along first parents.")
    ] = "HEAD~200..HEAD",
    gpus: Annotated[
        list[str] | None,
        option("--gpu", "NAME", "Have the agents with this GPU model measure, and not this machine. Repeatable."),
    ] = None,
    every: Annotated[
        int | None,
        option("--every", "N", "Measure at least every Nth commit; by default about every 13th of 200, or 5th of 40."),
    ] = None,
    max_commits: Annotated[
        int | None, option("--max-commits", "N", "Try at most this many commits on each GPU model.", _BUDGET)
    ] = None,
    max_time: Annotated[
        float | None, option("--max-time", "SECONDS", "Begin no run that is likely to end later than this.", _BUDGET)
    ] = None,
    branch: Annotated[
        str | None, option("--branch", "NAME", "The commits' branch; by default the one that git has them on.")
    ] = None,
    as_json: Annotated[bool, option("--json", None, "Print the outcome as JSON.")] = False,
    *,
    workload: options.WorkloadFlags,
    access: options.AccessFlags,
) -> None:
    """Find the regressions in old commits: measure a few with today's benchmarks, and bisect each change.

    It notifies nobody, and the same command goes on where it stopped. Exits 0 when it has finished or spent its budget,
    and 2 if it was interrupted or its runs were not delivered.
    """
    from kernelgauge_cli.backfill_report import print_outcomes
    from kernelgauge_runners.api import PartialResultError
    from kernelgauge_runners.api.backfill import backfill_commits

    try:
        outcomes = backfill_commits(
            revisions,
            workload,
            gpus=gpus or (),
            every=every,
            max_commits=max_commits,
            max_time=max_time,
            branch=branch,
            note=note,
            **access,
        )
    except PartialResultError as error:
        print_outcomes(error.result, as_json)
        raise
    print_outcomes(outcomes, as_json)
