"""`kernelgauge alerts`"""

from __future__ import annotations

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from kernelgauge.text import counted, short_sha
from kernelgauge_cli import options
from kernelgauge_cli.options import Format, option
from kernelgauge_cli.parsing import App
from kernelgauge_cli.terminal import print_table

if TYPE_CHECKING:
    from kernelgauge_runners.api.alerts import Alert

app = App()

_HEADER = ("id", "commit", "kind", "status", "GPU", "branch", "benchmark", "summary")


@app.command()
def alerts(
    kinds: Annotated[
        list[str] | None, option("--kind", "KIND", "Only this kind: regression, improvement or failure. Repeatable.")
    ] = None,
    statuses: Annotated[
        list[str] | None,
        option(
            "--status",
            "STATUS",
            "Only this status: suspected, confirmed, recovered, dismissed or 'no longer measured'. Repeatable.",
        ),
    ] = None,
    triage: Annotated[
        list[str] | None,
        option("--triage", "DECISION", "Only this decision: acknowledged, expected, noise or none. Repeatable."),
    ] = None,
    only_open: Annotated[
        bool, option("--open", None, "Only regressions and failures that still stand and are not triaged away.")
    ] = False,
    gpus: options.Gpus = None,
    benchmarks: options.Benchmarks = None,
    commits: Annotated[
        list[str] | None, option("--commit", "REF", "Only this commit, which can be HEAD. Repeatable.")
    ] = None,
    branches: Annotated[list[str] | None, option("--branch", "NAME", "Only this branch. Repeatable.")] = None,
    since: Annotated[
        str | None, option("--since", "TIME", "Only alerts that changed since this time, such as 2026-03-02T10:15Z.")
    ] = None,
    *,
    chosen: options.FormatFlags,
    access: options.AccessFlags,
) -> None:
    """List alerts, newest commit first; dismissed ones only if asked for.

    Exits 1 if one of them is an open, confirmed regression or failure.
    """
    from kernelgauge_runners.api.alerts import list_alerts

    found = list_alerts(
        kinds=kinds or (),
        statuses=statuses or (),
        triage=triage or (),
        only_open=only_open,
        gpus=gpus or (),
        benchmarks=benchmarks or (),
        commits=commits or (),
        branches=branches or (),
        since=since,
        **access,
    )
    _print_alerts(found, chosen)
    if any(alert["open"] and alert["status"] == "confirmed" for alert in found):
        raise typer.Exit(options.EXIT_FAILED)


def _print_alerts(found: list[Alert], chosen: Format) -> None:
    from kernelgauge.text import ALERT_COLUMNS, csv_table, markdown_table

    if chosen is Format.json:
        print(json.dumps({"items": found}))
    elif chosen is Format.csv:
        sys.stdout.write(csv_table(ALERT_COLUMNS, ([alert[name] for name in ALERT_COLUMNS] for alert in found)))
    elif not found:
        print("No alerts.")
    elif chosen is Format.markdown:
        sys.stdout.write(markdown_table(_HEADER, map(_row, found)))
    else:
        print_table(_HEADER, map(_row, found))
        print(f"\n{counted(len(found), 'alert')}, {sum(alert['open'] for alert in found):,} open.")


def _row(alert: Alert) -> list[str]:
    commit = short_sha(alert["commit"])
    if len(alert["candidates"]) > 1:
        commit = f"{short_sha(alert['base_commit'])}..{commit}"
    kind = alert["kind"] + (f" ({alert['cause']})" if alert["cause"] in ("environment", "method") else "")
    status = ", ".join(
        filter(None, (alert["status"], alert.get("dismissal"), alert["triage"], alert["muted"] and "muted"))
    )
    return [alert["id"], commit, kind, status, alert["gpu"], alert["branch"], alert["benchmark"], alert["summary"]]
