"""`kernelgauge alerts`"""

from __future__ import annotations

from typing import Annotated

import typer

from kernelgauge_cli import options
from kernelgauge_cli.answers import BenchmarkOption, FormatOption, GpuOption, JsonOption, chosen_format, connect

app = typer.Typer()


@app.command()
def alerts(
    kind: Annotated[
        list[str] | None, typer.Option("--kind", metavar="KIND", help="regression, improvement or failure; repeatable.")
    ] = None,
    status: Annotated[
        list[str] | None,
        typer.Option("--status", metavar="STATUS", help="suspected, confirmed, recovered or dismissed; repeatable."),
    ] = None,
    only_open: Annotated[
        bool, typer.Option("--open", help="Only regressions and failures that stand and are not triaged away.")
    ] = False,
    gpu: GpuOption = None,
    benchmark: BenchmarkOption = None,
    commit: Annotated[str | None, typer.Option("--commit", metavar="SHA", help="Only this commit's.")] = None,
    branch: Annotated[str | None, typer.Option("--branch", metavar="NAME", help="Only this branch's.")] = None,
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
    filters = {"kind": kind, "status": status, "open": only_open or None, "gpu": gpu, "benchmark": benchmark}
    with connect(server, project, token) as client:
        found = list(client.items("/alerts", {**filters, "commit": commit, "branch": branch, "since": since}))
    print_alerts(found, chosen)
    raise typer.Exit(1 if any(alert["open"] and alert["status"] == "confirmed" for alert in found) else 0)
