"""`kernelgauge compare`"""

from __future__ import annotations

from typing import Annotated

import typer

from kernelgauge_cli import options
from kernelgauge_cli.answers import BenchmarkOption, FormatOption, GpuOption, JsonOption, chosen_format

app = typer.Typer()


@app.command()
def compare(
    sides: Annotated[
        list[str],
        typer.Argument(
            metavar="[BASE] HEAD", help="Two files of run documents, or shas, branches or tags on a server."
        ),
    ],
    gpu: GpuOption = None,
    base_gpu: Annotated[
        list[str] | None, typer.Option("--base-gpu", metavar="NAME", help="Compare --gpu with this GPU model.")
    ] = None,
    benchmark: BenchmarkOption = None,
    all_rows: Annotated[bool, typer.Option("--all-rows", help="Show every series, unchanged ones too.")] = False,
    output_format: FormatOption = None,
    as_json: JsonOption = False,
    server: options.ServerOption = None,
    project: options.ProjectOption = None,
    token: options.TokenOption = None,
) -> None:
    """Compare two commits or two files, worst first. With HEAD alone, the base is its merge base.

    Exits 1 for a regression or a failed cell, and 2 if nothing could be compared.
    """
    from kernelgauge_cli.compare_steps import Wanted, exit_code, print_report, report_on

    chosen = chosen_format(output_format, as_json)
    wanted = Wanted(gpu or (), options.only_one("--base-gpu", base_gpu), benchmark or ())
    report = report_on(sides, wanted, server, project, token)
    print_report(report, chosen, all_rows)
    raise typer.Exit(exit_code(report))
