"""`kernelgauge check`"""

from __future__ import annotations

import traceback
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from kernelgauge.errors import UserError
from kernelgauge_cli import options

app = typer.Typer()


class Form(str, Enum):
    table = "table"
    json = "json"
    markdown = "markdown"


@app.command()
def check(
    suites: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SUITE]...", help="With --remeasure: as for `run`. By default those in the settings."),
    ] = None,
    commit: Annotated[
        list[str] | None, typer.Option("--commit", metavar="SHA", help="Unless given, the working tree.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How long to wait for runs, shards and their analysis.")
    ] = 60,
    gpus: Annotated[
        list[str] | None,
        typer.Option("--gpu", metavar="NAME", help="Wait for this GPU model, and judge no others. Repeatable."),
    ] = None,
    report_only: Annotated[bool, typer.Option("--report-only", help="Say the same, but always exit 0.")] = False,
    results: Annotated[
        list[str] | None,
        typer.Option("--results", metavar="FILE", help="Judge these runs, which stay off the server. Repeatable."),
    ] = None,
    remeasure: Annotated[
        bool, typer.Option("--remeasure", help="Fail only for what a paired A/B on this machine reproduces.")
    ] = False,
    summary: Annotated[
        Path | None,
        typer.Option(envvar="GITHUB_STEP_SUMMARY", metavar="FILE", help="Append the report there, as Markdown."),
    ] = None,
    form: Annotated[Form, typer.Option("--format", help="Of what is printed.")] = Form.table,
    as_json: Annotated[bool, typer.Option("--json", help="Short for --format json.")] = False,
    server: options.ServerOption = None,
    project: options.ProjectOption = None,
    token: options.TokenOption = None,
    pull_request: options.PullRequestOption = None,
) -> None:
    """The CI gate: judge a commit's runs against its merge base.

    Exits 1 for a regression or a failed cell, and 2 with no answer: no results, no baseline, a missing shard,
    or a benchmark that the run tried and that could not be judged.
    With GITHUB_TOKEN set, it also sets a commit status and keeps one comment on the pull request.
    """
    from kernelgauge_cli.checking.steps import Check

    sha = options.only_one("--commit", commit)
    wanted = Check(sha, pull_request, gpus or (), timeout, results or (), remeasure, suites or (), report_only)
    try:
        code = wanted.run(server, project, token, summary, "json" if as_json else form.value)
    except UserError:
        raise
    except Exception:  # Python would exit with 1, which a build takes for a regression
        traceback.print_exc()
        code = wanted.exit_code("no answer")
    raise typer.Exit(code)
