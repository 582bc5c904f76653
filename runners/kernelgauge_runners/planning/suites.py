"""Finds the benchmarks in a suite: a Python file or a module."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import traceback
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType

from kernelgauge.document.cells import Cell
from kernelgauge.errors import UserError
from kernelgauge.suite import Benchmark, SuiteError


class UnknownSuiteError(UserError):
    """No module has the name that was given as a suite."""


@dataclass(frozen=True)
class PlannedCell:
    """A cell, and the suite in which a worker process finds its benchmark."""

    source: str
    cell: Cell

    @property
    def benchmark(self) -> Benchmark:
        return load_suite(self.source)[self.cell.benchmark]


@cache
def load_suite(source: str) -> dict[str, Benchmark]:
    """The benchmarks of `source`, by name. The working directory is importable, as with `python -m`."""
    folder = Path.cwd()
    _make_importable(folder)
    try:
        module = _import_file(Path(source)) if is_file_name(source) else _import_module(source)
    except BaseException as error:  # what pytest.importorskip raises is no Exception
        if isinstance(error, UserError | KeyboardInterrupt) and not isinstance(error, SuiteError):
            raise
        raise UserError(f"The suite {source} failed to load: {_describe(error)}") from error
    finally:
        os.chdir(folder)  # other suites and the output are named from here
    found: dict[str, Benchmark] = {}
    for value in vars(module).values():
        if isinstance(value, Benchmark) and found.setdefault(value.name, value) is not value:
            raise UserError(f"The suite {source} has two benchmarks called {value.name}.")
    if not found:
        raise UserError(f"The suite {source} has no function marked with @kernelgauge.benchmark.")
    return found


def is_file_name(source: str) -> bool:
    """Whether a suite is named by its file, and not as a module or a built-in benchmark."""
    return source.endswith(".py") or "/" in source


def _make_importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _import_module(name: str) -> ModuleType:
    missing = UnknownSuiteError(f"There is no built-in benchmark, module or file called {name!r}.")
    if not all(part.isidentifier() for part in name.split(".")):
        raise missing
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name and f"{name}.".startswith(f"{error.name}."):
            raise missing from None
        raise


def _import_file(path: Path) -> ModuleType:
    if path.is_dir():
        raise UserError(f"{path} is a folder; name the suite files in it, as in {path}/*.py.")
    if not path.is_file():
        raise UserError(f"There is no suite file {path}.")
    resolved = path.resolve()
    _make_importable(resolved.parent)
    # Not the bare stem: a suite called triton.py must not replace that module.
    name = f"kernelgauge_suite_{resolved.stem.replace('.', '_')}"
    while name in sys.modules:
        name += "_"
    spec = importlib.util.spec_from_file_location(name, resolved)
    if spec is None or spec.loader is None:
        raise UserError(f"The suite {path} is not a Python file.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _describe(error: BaseException) -> str:
    message = str(error) if isinstance(error, SuiteError) else f"{type(error).__name__}: {error}"
    top_level = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    place = f" ({Path(top_level[-1].filename).name}, line {top_level[-1].lineno})" if top_level else ""
    return f"{' '.join(message.split()).rstrip('.')}{place}."
