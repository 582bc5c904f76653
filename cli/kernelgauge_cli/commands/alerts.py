"""`kernelgauge alerts`"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from kernelgauge.errors import UserError
from kernelgauge_cli import options
from kernelgauge_cli.answers import (
    BenchmarkOption,
    FormatOption,
    GpuOption,
    JsonOption,
    chosen_format,
    connect,
    each_combination,
    from_git,
)

if TYPE_CHECKING:
    from kernelgauge.client import Client

app = typer.Typer()


@app.command()
def alerts(
    kind: Annotated[
        list[str] | None, typer.Option("--kind", metavar="KIND", help="regression, improvement or failure; repeatable.")
    ] = None,
    status: Annotated[
        list[str] | None,
        typer.Option(
            "--status",
            metavar="STATUS",
            help="suspected, confirmed, recovered, dismissed or 'no longer measured'; repeatable.",
        ),
    ] = None,
    triage: Annotated[
        list[str] | None,
        typer.Option("--triage", metavar="DECISION", help="acknowledged, expected, noise or none; repeatable."),
    ] = None,
    only_open: Annotated[
        bool, typer.Option("--open", help="Only regressions and failures that stand and are not triaged away.")
    ] = False,
    gpu: GpuOption = None,
    benchmark: BenchmarkOption = None,
    commit: Annotated[
        list[str] | None, typer.Option("--commit", metavar="REF", help="Only this commit's; HEAD will do. Repeatable.")
    ] = None,
    branch: Annotated[
        list[str] | None, typer.Option("--branch", metavar="NAME", help="Only this branch's. Repeatable.")
    ] = None,
    since: Annotated[
        str | None, typer.Option("--since", metavar="TIME", help="Only those changed since: 2026-03-02T10:15Z.")
    ] = None,
    output_format: FormatOption = None,
    as_json: JsonOption = False,
    server: options.ServerOption = None,
    project: options.ProjectOption = None,
    token: options.TokenOption = None,
) -> None:
    """List alerts, newest commit first; dismissed ones only if asked for.

    Exits 1 if one of them is an open, confirmed regression or failure.
    """
    from kernelgauge_cli.alert_table import print_alerts

    chosen = chosen_format(output_format, as_json)
    filters = {"kind": kind, "status": status, "triage": triage, "open": only_open or None, "since": since}
    commits = [from_git(ref) for ref in commit or ()]
    narrowed = list(each_combination(gpu=gpu, benchmark=benchmark, commit=commits, branch=branch))
    by_id = {}
    with connect(server, project, token) as client:
        for names in narrowed:
            if not (listed := list(client.items("/alerts", {**filters, **names}))):
                _check_names(client, names["commit"], names["benchmark"], names["branch"])
            by_id.update({alert["id"]: alert for alert in listed})
    found = list(by_id.values())
    if len(narrowed) > 1:
        found.sort(key=lambda alert: alert["committed_at"] or alert["created_at"], reverse=True)
    print_alerts(found, chosen)
    raise typer.Exit(1 if any(alert["open"] and alert["status"] == "confirmed" for alert in found) else 0)


def _check_names(client: Client, commit: str | None, benchmark: str | None, branch: str | None) -> None:
    """A typing mistake, or a commit that nobody measured, must not pass for one without alerts."""
    if commit and not client.get("/runs", {"commit": commit, "limit": 1})["items"]:
        raise UserError(f"{commit!r} has no runs, so no alert can stand on it.")
    if benchmark:
        client.get(f"/benchmarks/{quote(benchmark, safe='')}")
    if branch and not any(ref["kind"] == "branch" and ref["name"] == branch for ref in client.items("/refs")):
        raise UserError(f"There is no branch {branch!r} in {client.project}.")
