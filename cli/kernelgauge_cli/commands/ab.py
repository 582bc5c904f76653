"""`kernelgauge ab`"""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated

import typer

from kernelgauge.errors import UserError
from kernelgauge_cli import options
from kernelgauge_cli.parsing import App
from kernelgauge_cli.terminal import note

app = App()


@app.command()
def ab(
    base: Annotated[str, typer.Argument(metavar="BASE", help="The commit, branch or tag to compare against.")],
    head: Annotated[
        str | None, typer.Argument(metavar="HEAD", help="The one to judge; by default the working tree.")
    ] = None,
    *,
    workload: options.WorkloadFlags,
    limits: options.AbLimitFlags,
    base_python: options.BasePython = None,
    head_python: options.HeadPython = None,
    all_rows: options.AllSeries = False,
    chosen: options.FormatFlags,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="Also write each round's run documents to this file."),
    ] = None,
) -> None:
    """Measure two commits in turn on this machine, until each cell is slower, faster or the same. Needs no server.

    Exits 1 for a regression or a cell that fails only at the head, and 2 if nothing could be decided.
    """
    from kernelgauge_cli.reports import print_comparison
    from kernelgauge_runners.api import PartialResultError
    from kernelgauge_runners.api.ab import compare_revisions

    if options.is_standard_output(output):
        raise UserError("--output needs a file here, because the report goes to standard output.")
    try:
        comparison = compare_revisions(
            base,
            head,
            replace(workload, **limits),
            base_python=base_python,
            head_python=head_python,
            output=output,
            note=note,
        )
    except PartialResultError as error:
        print_comparison(error.result.report, chosen, all_rows)
        raise
    print_comparison(comparison.report, chosen, all_rows)
    if comparison.report.verdict in ("regressed", "failed"):
        raise typer.Exit(options.EXIT_FAILED)
    if comparison.report.verdict not in ("clean", "improved") or comparison.run.interrupted:
        raise typer.Exit(options.EXIT_NO_ANSWER)
