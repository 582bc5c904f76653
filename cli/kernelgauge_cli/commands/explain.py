"""`kernelgauge explain`"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Annotated

import typer

from kernelgauge.errors import UserError
from kernelgauge_cli import options
from kernelgauge_cli.parsing import App
from kernelgauge_cli.terminal import note, printable

app = App()

_ALERT = re.compile(r"(?:https?://.*/alerts/)?([0-9a-f]{12})(?:[/?#].*)?", re.IGNORECASE)


@app.command()
def explain(
    subject: Annotated[
        str, typer.Argument(metavar="ALERT|BASE", help="An alert's id or URL, or the commit to compare against.")
    ],
    head: Annotated[
        str | None, typer.Argument(metavar="HEAD", help="The slower commit; by default the working tree.")
    ] = None,
    *,
    workload: options.WorkloadFlags,
    limits: options.AbLimitFlags,
    base_python: options.BasePython = None,
    head_python: options.HeadPython = None,
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="The page.")] = "explanation.html",
    access: options.AccessFlags,
) -> None:
    """Measure the worst cell on both sides, and write a page that says why it got slower.

    Exits 0 if it is slower on this machine too, and 2 if not.
    """
    from kernelgauge_runners.ab.explanation_page import headline
    from kernelgauge_runners.api.explain import explain_alert, explain_revisions
    from kernelgauge_runners.context.git import resolve_here

    if options.is_standard_output(output):
        raise UserError("--output needs a file here, because the finding goes to standard output.")
    chosen = replace(workload, **limits)
    if head is None and (alert := _ALERT.fullmatch(subject)) and not resolve_here(subject):
        if base_python or head_python:
            raise UserError("--base-python and --head-python are for two commits, and not for an alert.")
        found = explain_alert(alert[1].lower(), chosen, output=output, note=note, **access)
    else:
        found = explain_revisions(
            subject, head, chosen, base_python=base_python, head_python=head_python, output=output, note=note
        )
    others = [f"Also: {cause.text}" for cause in found.diagnosis.causes[1:]] if found.diagnosis else []
    lines = [f"{found.item.cell} on {found.item.gpu}", headline(found), *others, *found.notes, f"Wrote {output}."]
    print(*map(printable, lines), sep="\n")
    if found.item.verdict != "regressed":
        raise typer.Exit(options.EXIT_NO_ANSWER)
