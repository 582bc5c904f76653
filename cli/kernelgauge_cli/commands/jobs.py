"""`kernelgauge jobs`"""

from __future__ import annotations

import json
from typing import Annotated

import typer

from kernelgauge_cli import options
from kernelgauge_cli.answers import connect

app = typer.Typer(name="jobs", help="List, show and cancel the jobs of agents.", no_args_is_help=True)

JobId = Annotated[int, typer.Argument(metavar="ID", min=0, max=2**31 - 1, help="From `kernelgauge jobs list`.")]
AsJson = Annotated[bool, typer.Option("--json", help="As the API answers.")]


@app.command("list")
def list_(
    status: Annotated[
        list[str] | None,
        typer.Option(
            "--status",
            metavar="STATUS",
            help="queued, running, succeeded, failed, cancelled or superseded; repeatable.",
        ),
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="How many.")] = 30,
    as_json: AsJson = False,
    server: options.ServerOption = None,
    project: options.ProjectOption = None,
    token: options.TokenOption = None,
) -> None:
    """The newest jobs, and the agents that are online."""
    from kernelgauge_cli.job_steps import print_agents, print_jobs

    with connect(server, project, token) as client:
        jobs = client.get("/jobs", {"status": status, "limit": limit})["items"]
        if as_json:
            print(json.dumps(jobs, indent=1))
        else:
            print_jobs(jobs)
            print_agents(list(client.items("/agents")))


@app.command()
def show(
    job_id: JobId,
    as_json: AsJson = False,
    server: options.ServerOption = None,
    project: options.ProjectOption = None,
    token: options.TokenOption = None,
) -> None:
    """One job, with each attempt and the end of its log."""
    from kernelgauge_cli.job_steps import print_job

    with connect(server, project, token) as client:
        job = client.get(f"/jobs/{job_id}")
    if as_json:
        print(json.dumps(job, indent=1))
    else:
        print_job(job)


@app.command()
def cancel(
    job_id: JobId,
    server: options.ServerOption = None,
    project: options.ProjectOption = None,
    token: options.TokenOption = None,
) -> None:
    """Stop a job that is queued or running."""
    with connect(server, project, token) as client:
        client.post(f"/jobs/{job_id}/cancel", None)
    print(f"Job {job_id} is cancelled.")
