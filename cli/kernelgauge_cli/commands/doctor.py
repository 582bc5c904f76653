"""`kernelgauge doctor`"""

from __future__ import annotations

from typing import Annotated

import typer

from kernelgauge_cli.commands.run import DeviceChoice
from kernelgauge_cli.terminal import note, printable

app = typer.Typer()

_STYLES = {"ok": "green", "unknown": "yellow", "problem": "bold red"}


@app.command()
def doctor(
    device: Annotated[DeviceChoice | None, typer.Option(help="By default the GPU; having none is a problem.")] = None,
) -> None:
    """Say whether this host is fit to measure on, and how noisy it is. Exits with 1 if it is not fit."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from kernelgauge_cli.run_steps import measure_options
    from kernelgauge_runners.context.settings import load_settings
    from kernelgauge_runners.measuring.doctor import examine

    settings = load_settings().model_copy(update={"timers": []})
    note("Timing three copies in several fresh processes.")
    findings = examine(measure_options(device.value if device else None, None, None, settings))
    table = Table(Column(no_wrap=True), Column(no_wrap=True), Column(overflow="fold"), box=None, show_header=False)
    for finding in findings:
        table.add_row(Text(finding.verdict, _STYLES[finding.verdict]), finding.topic, Text(printable(finding.detail)))
    Console().print(table)
    verdicts = {finding.verdict for finding in findings}
    if "problem" in verdicts:
        print("This host is not fit to measure on.")
        raise typer.Exit(1)
    print(f"This host is fit to measure on{', as far as can be seen' if 'unknown' in verdicts else ''}.")
