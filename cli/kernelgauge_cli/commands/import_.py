"""`kernelgauge import`"""

from __future__ import annotations

from enum import Enum
from typing import Annotated, Any

import typer

from kernelgauge_cli import options

app = typer.Typer()

_LACKING = "What a file lacks (what it states is kept)"
_TABLES = "Reading a table"


class BetterChoice(Enum):
    lower = "lower"
    higher = "higher"


class DecimalChoice(str, Enum):
    point = "point"
    comma = "comma"


class RepeatsChoice(str, Enum):
    samples = "samples"
    separate = "separate"


def _option(panel: str, help_text: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help_text, rich_help_panel=panel)


@app.command("import")
def import_(
    files: Annotated[list[str], typer.Argument(metavar="FILE", help="Result files or CI logs; - is standard input.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what was understood, and store nothing.")] = False,
    output: options.OutputOption = None,
    commit: Annotated[
        list[str] | None, _option(_LACKING, "The commit that was measured, or HEAD.", "SHA", "--commit")
    ] = None,
    gpu: Annotated[
        list[str] | None, _option(_LACKING, "The GPU's model, as nvidia-smi names it.", "NAME", "--gpu")
    ] = None,
    unit: Annotated[list[str] | None, _option(_LACKING, "Such as ms, GB/s or TFLOPS.", "U", "--unit")] = None,
    better: Annotated[
        list[BetterChoice] | None, _option(_LACKING, "For a unit that does not tell.", "lower|higher")
    ] = None,
    benchmark: Annotated[
        list[str] | None, _option(_LACKING, "The benchmark's name; by default the file's.", "NAME", "--benchmark")
    ] = None,
    axes: Annotated[
        list[str] | None, _option(_TABLES, "The columns that are parameters. Repeatable.", "A,B", "--axes")
    ] = None,
    values: Annotated[
        list[str] | None,
        _option(_TABLES, "The columns that are results; in JSON, further counters. Repeatable.", "A,B", "--values"),
    ] = None,
    benchmark_column: Annotated[
        list[str] | None, _option(_TABLES, "The column that names each benchmark.", "NAME")
    ] = None,
    provider_column: Annotated[
        list[str] | None, _option(_TABLES, "The column that names each provider.", "NAME")
    ] = None,
    decimal: Annotated[DecimalChoice | None, _option(_TABLES, "The decimal mark, where 1,234 leaves it open.")] = None,
    repeats: Annotated[RepeatsChoice | None, _option(_TABLES, "What a case that appears twice is.")] = None,
    server: options.ServerOption = None,
    project: options.ProjectOption = None,
    token: options.TokenOption = None,
    spool: options.SpoolOption = None,
    branch: options.BranchOption = None,
    pull_request: options.PullRequestOption = None,
    base: options.BaseOption = None,
    purpose: options.PurposeOption = None,
) -> None:
    """Convert other tools' results, and send them to a server if one is named.

    The format is recognised by content: Triton's CSV and printed tables, SGLang marker's tables, NVBench, Google
    Benchmark, pytest-benchmark, github-action-benchmark's data.js and custom JSON, Bencher Metric Format, Liger's and
    FlashInfer's CSV, any CSV with one result a row, and kernelgauge's own run documents.
    """
    from kernelgauge.importers.reading import Hints
    from kernelgauge_cli.importing import steps
    from kernelgauge_cli.importing.placing import Placer
    from kernelgauge_runners.context.run_context import Overrides

    # `a.csv --gpu H100 b.csv --gpu H200` must not put both on the H200.
    named = {"commit": commit, "gpu": gpu, "unit": unit, "benchmark": benchmark}
    sha, model, one_unit, name = (options.only_one(f"--{flag}", given) for flag, given in named.items())
    direction = options.only_one("--better", better)
    steps.check_names(gpu=model, unit=one_unit, benchmark=name)
    hints = Hints(
        unit=one_unit,
        better=direction.value if direction else None,
        benchmark=name,
        axes=steps.split_names(axes) if axes else None,
        values=steps.split_names(values or ()),
        benchmark_column=options.only_one("--benchmark-column", benchmark_column),
        provider_column=options.only_one("--provider-column", provider_column),
        decimal=decimal.value if decimal else None,
        repeats=repeats.value if repeats else None,
    )
    placer = Placer(Overrides(sha, branch, pull_request, base, purpose.value if purpose else None), model)
    converted = steps.convert(files, hints, placer)
    steps.deliver(converted, steps.Target(server, project, token, spool, output), dry_run=dry_run)
