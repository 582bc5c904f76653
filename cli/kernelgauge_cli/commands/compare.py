"""`kernelgauge compare`"""

from __future__ import annotations

from typing import Annotated

import typer

from kernelgauge.errors import UserError
from kernelgauge_cli import options
from kernelgauge_cli.options import option
from kernelgauge_cli.parsing import App

app = App()


@app.command()
def compare(
    sides: Annotated[
        list[str],
        typer.Argument(
            metavar="[BASE] HEAD", help="Two files of run documents, or shas, branches or tags on a server."
        ),
    ],
    gpus: options.Gpus = None,
    base_gpu: Annotated[
        str | None, option("--base-gpu", "NAME", "Take the base from this GPU model, to compare it with --gpu.")
    ] = None,
    benchmarks: options.Benchmarks = None,
    all_rows: options.AllSeries = False,
    *,
    chosen: options.FormatFlags,
    access: options.AccessFlags,
) -> None:
    """Compare two commits or two files, worst first. With HEAD alone, the base is its merge base.

    Exits 1 for a regression or a failed cell, and 2 if nothing could be compared.
    """
    from kernelgauge_cli.reports import print_comparison
    from kernelgauge_runners.api.compare import compare_runs

    if len(sides) > 2:
        raise UserError(f"A comparison has two sides, not {len(sides)}.")
    report = compare_runs(
        sides[0] if len(sides) == 2 else None,
        sides[-1],
        gpus=gpus or (),
        base_gpu=base_gpu,
        benchmarks=benchmarks or (),
        **access,
    )
    print_comparison(report, chosen, all_rows)
    if any(item.gates and item.verdict in ("regressed", "failed") and not item.is_new for item in report.items):
        raise typer.Exit(options.EXIT_FAILED)
    if report.verdict in ("unknown", "not measured"):
        raise typer.Exit(options.EXIT_NO_ANSWER)
