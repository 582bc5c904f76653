"""Selects the cells of the suites that a user names, and finds those that this host cannot run."""

from __future__ import annotations

import difflib
import importlib.util
import inspect
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kernelgauge.document.cells import Cell
from kernelgauge.errors import UserError
from kernelgauge.suite import Benchmark
from kernelgauge_runners.planning.cell_filter import CellFilter
from kernelgauge_runners.planning.suites import PlannedCell, UnknownSuiteError, load_suite


@dataclass(frozen=True)
class Unavailable:
    """A provider that this host cannot run, and how many cells that leaves out."""

    benchmark: str
    provider: str
    reason: str
    cell_count: int


def select_cells(
    suites: Sequence[str], built_in: Mapping[str, str], *, quick: bool = False, cell_filter: CellFilter | None = None
) -> list[PlannedCell]:
    """The cells of `suites`, or of every built-in benchmark. They do not depend on what this host has installed."""
    benchmarks = _find_benchmarks(suites or list(built_in), built_in)
    cells = [PlannedCell(source, cell) for source, benchmark in benchmarks for cell in benchmark.cells(quick=quick)]
    if cell_filter is None:
        return cells
    cell_filter.check_names(name for _, benchmark in benchmarks for name in benchmark.axis_names)
    matching = [planned for planned in cells if cell_filter.matches(planned.cell)]
    if not matching:
        kind = "quick cells" if quick else "cells"
        raise UserError(f"The filter {cell_filter.text!r} matches none of the {len(cells):,} {kind}.")
    return matching


def split_available(cells: Sequence[PlannedCell]) -> tuple[list[PlannedCell], list[Unavailable]]:
    """The cells whose providers have the modules that they require, and the providers that do not."""
    available, is_installed = [], cache(_is_installed)
    left_out: Counter[tuple[str, str, str]] = Counter()
    for planned in cells:
        required = planned.benchmark.providers[planned.cell.provider].requires
        if missing := next((module for module in required if not is_installed(module)), None):
            left_out[planned.cell.benchmark, planned.cell.provider, f"{missing} is not installed"] += 1
        else:
            available.append(planned)
    return available, [Unavailable(*provider, count) for provider, count in left_out.items()]


def _find_benchmarks(suites: Sequence[str], built_in: Mapping[str, str]) -> list[tuple[str, Benchmark]]:
    found: dict[str, tuple[str, Benchmark]] = {}
    for suite in suites:
        source = built_in.get(suite, suite)
        try:
            loaded = load_suite(source)
        except UnknownSuiteError as error:
            close = difflib.get_close_matches(suite, built_in, n=1)
            raise UserError(f"{str(error).rstrip('.')}; did you mean {close[0]}?" if close else str(error)) from None
        for benchmark in [loaded[suite]] if suite in built_in else loaded.values():
            first_source, first = found.setdefault(benchmark.name, (source, benchmark))
            # One file may be loaded twice: by its path, and through another suite's import.
            if first is not benchmark and _identity(first) != _identity(benchmark):
                raise UserError(f"Both {first_source} and {source} have a benchmark called {benchmark.name}.")
    return list(found.values())


def _identity(benchmark: Benchmark) -> tuple[Path | None, list[Cell]]:
    """The file alone is not enough: one factory there can make different benchmarks for two suites."""
    code = getattr(inspect.unwrap(benchmark.case_function), "__code__", None)
    return Path(code.co_filename).resolve() if code else None, list(benchmark.cells())


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except Exception:  # a dotted name imports its parents, which can fail in any way
        return False
