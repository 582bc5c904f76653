"""Findings and items, made directly."""

from kernelgauge.compare.gate import Finding
from kernelgauge.compare.report import Item


def item(verdict, benchmark="copy", factor=1.2, *, gpu="g", params=None, provider="", margin=0.01, **fields):
    numbers = 10.0, 10 * factor, factor - 1, factor - 1 - margin, factor - 1 + margin
    return Item(
        verdict, gpu, benchmark, params or {}, provider, True, 1, "latency", "", "us", "lower", *numbers, **fields
    )


def finding(standing, benchmark="copy", factor=1.2, *, cells=1, kind="regression", **fields):
    items = [item("regressed", benchmark, factor, **fields)] * cells
    described = {"gpu": items[0].gpu, "benchmark": benchmark, "summary": "slower", "slowdown": factor - 1}
    return Finding(standing=standing, kind=kind, cell_count=cells, cells=items, **described)
