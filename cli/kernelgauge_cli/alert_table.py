"""Alerts for a person, a program or a spreadsheet."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from typing import Any

from kernelgauge.exports import ALERT_COLUMNS, csv_table, markdown_table
from kernelgauge.wording import counted, short_sha
from kernelgauge_cli.answers import Format, print_table

_Alert = dict[str, Any]

_HEADER = ("id", "commit", "kind", "status", "GPU", "branch", "benchmark", "summary")


def print_alerts(alerts: Sequence[_Alert], chosen: Format) -> None:
    if chosen is Format.json:
        print(json.dumps({"items": alerts}))
    elif chosen is Format.csv:
        sys.stdout.write(csv_table(ALERT_COLUMNS, ([alert[name] for name in ALERT_COLUMNS] for alert in alerts)))
    elif not alerts:
        print("No alerts.")
    elif chosen is Format.markdown:
        sys.stdout.write(markdown_table(_HEADER, map(_row, alerts)))
    else:
        print_table(_HEADER, map(_row, alerts), numbers=())
        print(f"\n{counted(len(alerts), 'alert')}, {sum(alert['open'] for alert in alerts):,} open.")


def _row(alert: _Alert) -> list[str]:
    commit = short_sha(alert["commit"])
    if len(alert["candidates"]) > 1:
        commit = f"{short_sha(alert['base_commit'])}..{commit}"
    kind = alert["kind"] + (" (environment)" if alert["cause"] == "environment" else "")
    status = ", ".join(
        filter(None, (alert["status"], alert.get("dismissal"), alert["triage"], alert["muted"] and "muted"))
    )
    return [alert["id"], commit, kind, status, alert["gpu"], alert["branch"], alert["benchmark"], alert["summary"]]
