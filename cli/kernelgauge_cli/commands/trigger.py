"""`kernelgauge trigger`"""

from __future__ import annotations

from typing import Annotated

import typer

from kernelgauge.errors import UserError
from kernelgauge_cli import options
from kernelgauge_cli.answers import connect

app = typer.Typer()


@app.command()
def trigger(
    gpus: Annotated[
        list[str], typer.Option("--gpu", metavar="NAME", help="A GPU model, or a unique part of its name. Repeatable.")
    ],
    quick: Annotated[bool, typer.Option("--quick", help="Only each axis' quick values.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Until the jobs have ended. Exits 1 if a cell failed.")] = False,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="How long --wait waits.")] = 7200,
    backfill: Annotated[
        bool, typer.Option("--backfill", help="For an old commit: it goes last, and no push supersedes it.")
    ] = False,
    priority: Annotated[int | None, typer.Option(metavar="N", min=-100, max=100, help="Higher goes first.")] = None,
    server: options.ServerOption = None,
    project: options.ProjectOption = None,
    token: options.TokenOption = None,
    commit: Annotated[list[str] | None, typer.Option("--commit", metavar="SHA", help="HEAD unless given.")] = None,
    branch: options.BranchOption = None,
    pull_request: options.PullRequestOption = None,
) -> None:
    """Have agents measure this commit. It needs no GPU here, and prints each job's id."""
    from kernelgauge_cli import job_steps
    from kernelgauge_runners.context.run_context import NO_BRANCH, Overrides

    if not timeout > 0:
        raise UserError(f"--timeout must be a number of seconds above zero, not {timeout:g}.")
    place = job_steps.place_to_trigger(Overrides(options.only_one("--commit", commit), branch, pull_request))
    backfill = backfill or place["branch"] == NO_BRANCH  # such commits are unrelated, so none supersedes another
    wanted = {**place, "gpus": gpus, "quick": quick, "backfill": backfill, "priority": priority}
    with connect(server, project, token) as client:
        jobs = client.post("/jobs", wanted)["items"]
        job_steps.announce(jobs)
        raise typer.Exit(job_steps.wait_for(client, jobs, timeout) if wait else 0)
