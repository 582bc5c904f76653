"""Lists the hooks of a capture for `inside/startup.py`: ours, those of installed packages, and the repository's own."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from kernelgauge.errors import UserError
from kernelgauge_runners.capture.libraries import BUILT_IN
from kernelgauge_runners.capture.options import CaptureOptions

ENTRY_POINTS = "kernelgauge.capture"


def list_hooks(options: CaptureOptions) -> str:
    """Return a line for each hook, with the module that it waits for. Raise UserError if a hook's file is missing."""
    ours = [(module, f"{__package__}.libraries.{name}") for module, name in BUILT_IN.items()]
    ours.append(("argparse", f"{__package__}.inside.parsed_options"))
    return "".join(f"{module} {hook}\n" for module, hook in [*ours, *_installed(), *_configured(options)])


def _installed() -> Iterator[tuple[str, str]]:
    """Yield files rather than modules, since a script's interpreter need not have the package."""
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            spec = find_spec(entry.module)
        except ImportError:
            spec = None
        if not (spec and spec.origin and spec.origin.endswith(".py")):
            raise UserError(f"The entry point {entry.name} in {ENTRY_POINTS} names {entry.module}, which is not found.")
        yield entry.name, spec.origin


def _configured(options: CaptureOptions) -> Iterator[tuple[str, str]]:
    for module, name in options.hooks.items():
        if not all(part.isidentifier() for part in module.split(".")):
            raise UserError(f"The settings have a hook for {module!r}, which is not the name of a module.")
        if module == "__main__":
            raise UserError('The settings have a hook for "__main__"; give the script\'s name instead, without ".py".')
        path = (options.directory or Path.cwd()) / name
        if not (name.endswith(".py") and name.isprintable() and path.is_file()):
            raise UserError(f"The hook for {module} is {name}, which is not a Python file.")
        yield module, str(path.resolve())
