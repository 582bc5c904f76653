"""`kernelgauge accept`"""

from __future__ import annotations

import re
from typing import Annotated

import typer

from kernelgauge.errors import UserError
from kernelgauge_cli import options
from kernelgauge_cli.answers import connect
from kernelgauge_cli.terminal import printable

app = typer.Typer()


@app.command()
def accept(
    numbers: Annotated[
        list[int], typer.Option("--pull-request", metavar="N", min=1, max=2**31 - 1, help="The pull request's number.")
    ],
    benchmark: Annotated[str | None, typer.Argument(metavar="[BENCHMARK]", help="Without one, only list.")] = None,
    up_to: Annotated[
        str | None, typer.Option("--up-to", metavar="PERCENT", help="The largest slowdown of any cell, such as 10%.")
    ] = None,
    reason: Annotated[str | None, typer.Option("--reason", metavar="TEXT", help="Shown in the report.")] = None,
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take back what was accepted.")] = False,
    server: options.ServerOption = None,
    project: options.ProjectOption = None,
    token: options.TokenOption = None,
) -> None:
    """Waive one benchmark for one pull request, so that it need not be judged. It takes a maintainer's token.

    With --up-to it may also be that much slower. That holds for further pushes, and for the commit that merges them.
    """
    pull_request = options.only_one("--pull-request", numbers)
    described = up_to is not None or bool(reason)
    if (benchmark is None and (described or withdraw)) or (withdraw and described):
        raise UserError("Name a benchmark, alone or with either --up-to or --withdraw. Give none of these to list.")
    size = 0 if up_to is None else _fraction(up_to)
    with connect(server, project, token) as client:
        if benchmark is not None and not withdraw:
            wanted = {"pull_request": pull_request, "benchmark": benchmark, "up_to": size, "reason": reason}
            client.request("POST", "/acceptances", json=wanted)
        accepted = list(client.items("/acceptances", {"pull_request": pull_request}))
        if withdraw:
            if not (found := next((one for one in accepted if one["benchmark"] == benchmark), None)):
                raise UserError(f"Nothing of {benchmark!r} is accepted for pull request {pull_request}.")
            client.request("DELETE", f"/acceptances/{found['id']}")
            accepted.remove(found)
    print(f"Accepted for pull request {pull_request}:{'' if accepted else ' nothing.'}")
    for one in accepted:
        because = f": {one['reason']}" if one["reason"] else ""
        extent = f"up to {one['up_to'] * 100:g}%" if one["up_to"] else "waived"
        print(printable(f"- {one['benchmark']}, {extent}, by {one['accepted_by']}{because}"))
    if benchmark is not None:
        print("Run the pull request's check again to update its status.")


def _fraction(text: str) -> float:
    # A bare 0.1 or 10 could mean either.
    if not (match := re.fullmatch(r"([0-9]{1,5}(?:\.[0-9]+)?) ?%", text.strip())) or not float(match[1]):
        raise UserError(f"--up-to needs a percentage above zero, such as 10%, not {text!r}.")
    return round(float(match[1]) / 100, 12)
