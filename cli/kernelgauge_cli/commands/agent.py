"""`kernelgauge agent`"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from kernelgauge_cli import options
from kernelgauge_cli.commands.run import DeviceChoice

app = typer.Typer()

_WHAT = "What it may run"
_HOW_LONG = "For how long"


@app.command()
def agent(
    repository: Annotated[
        str | None,
        typer.Option(
            envvar="KERNELGAUGE_REPOSITORY",
            metavar="URL",
            help="What to clone. By default this clone's origin.",
            rich_help_panel=_WHAT,
        ),
    ] = None,
    refs: Annotated[
        list[str] | None,
        typer.Option(
            "--ref",
            metavar="PATTERN",
            help="Only commits on these, such as main or 'release/*'. By default any branch. Repeatable.",
            rich_help_panel=_WHAT,
        ),
    ] = None,
    folder: Annotated[
        Path, typer.Option(metavar="PATH", help="Where in the repository the settings are.", rich_help_panel=_WHAT)
    ] = Path(),
    settings: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A kernelgauge.toml in place of each commit's own.", rich_help_panel=_WHAT),
    ] = None,
    once: Annotated[
        bool, typer.Option("--once", help="End when the queue is empty.", rich_help_panel=_HOW_LONG)
    ] = False,
    max_time: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="End then, and give back what is unfinished.", rich_help_panel=_HOW_LONG),
    ] = None,
    job_timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="For one job, with its builds.", rich_help_panel=_HOW_LONG)
    ] = 7200,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="By default the host's.")] = None,
    device: Annotated[DeviceChoice | None, typer.Option(help="By default cuda, if there is a GPU.")] = None,
    server: options.ServerOption = None,
    project: options.ProjectOption = None,
    token: options.TokenOption = None,
) -> None:
    """Take jobs from a server, and measure them on this host's cards. It makes only outgoing requests."""
    import time

    started = time.monotonic()

    from kernelgauge_cli import agent_steps
    from kernelgauge_cli.answers import connect
    from kernelgauge_cli.terminal import note
    from kernelgauge_runners.agent.loop import Agent
    from kernelgauge_runners.agent.token_guard import guard_token
    from kernelgauge_runners.interruption import catching_signals

    guard_token(token)
    shift = agent_steps.make_shift(name, once, max_time, job_timeout)
    url = agent_steps.choose_repository(repository)
    with connect(server, agent_steps.choose_project(project, repository), token) as client:
        setup = agent_steps.make_setup(url, refs or (), folder, settings, device.value if device else None)
        with catching_signals() as stop:
            Agent(client, setup, shift, note).work(stop, started)
