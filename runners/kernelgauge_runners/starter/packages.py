"""Finds the Python packages that a repository's benchmarks measure, and how each is installed and built."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

SITE = ".site"

_PURE_BACKENDS = ("setuptools", "hatchling", "flit_core", "poetry", "pdm", "uv_build")
_EXTENSION = re.compile(r"\bext_modules\b")
_VERSION_FILE = re.compile(r"\b(write_to|version[-_]file)\b")
_ADDS_FILES = re.compile(r"""["']build_py["']""")  # as a key of cmdclass
_DICT_KEY = re.compile(r"""["'](\w+)["']\s*:""")
_EXTRAS = ("bench", "benchmark", "benchmarks", "dev")  # where libraries list what their scripts import


@dataclass(frozen=True)
class Package:
    """A folder that pip can install. `is_generated`: its checkout cannot be imported until pip has built it."""

    folder: Path
    has_extension: bool
    is_generated: bool
    requires: list[str]
    needs_our_torch: bool  # an isolated build would compile against another
    can_be_editable: bool  # not if files are added on the way into the wheel, as DeepGEMM's headers are
    extra: str | None

    def install_commands(self) -> list[str]:
        """Return the commands that install it, with what its benchmarks need."""
        tools = (
            [f"python3 -m pip install {shlex.join(self.requires)}"] if self.needs_our_torch and self.requires else []
        )
        target = shlex.quote(f"{self._path}[{self.extra}]" if self.extra else self._path)
        return [*tools, f"python3 -m pip install {self._pip_options}{'--editable ' * self.can_be_editable}{target}"]

    def build_command(self) -> str | None:
        """Return the command that builds a checkout without changing the environment, if it needs one."""
        path = shlex.quote(self._path)
        if self.is_generated:
            return f"python -m pip install --quiet --no-deps {self._pip_options}--target {SITE} {path}"
        if not self.has_extension:
            return None
        command = "python setup.py build_ext --inplace"
        return f"(cd {path} && {command})" if self.folder.name else command

    @property
    def _path(self) -> str:
        return f"./{self.folder}" if self.folder.name else "."

    @property
    def _pip_options(self) -> str:
        return "--no-build-isolation " * self.needs_our_torch


def find_packages(root: Path, benchmarks: Sequence[Path]) -> list[Package]:
    """Return the nearest package around each benchmark. For one that is in none, that is the one in `python/`."""
    folders = {folder for path in benchmarks for folder in path.parents} | {Path(), Path("python")}
    known = {folder: package for folder in folders if (package := _read_package(root, folder))}
    nearest = {next((one for one in (*path.parents, Path("python")) if one in known), None) for path in benchmarks}
    return [known[folder] for folder in sorted(known) if folder in nearest]


def _read_package(root: Path, folder: Path) -> Package | None:
    texts = dict.fromkeys(("pyproject.toml", "setup.py"), "")
    for name in texts:
        with suppress(OSError):
            texts[name] = (root / folder / name).read_text("utf-8-sig", "replace")
    table: dict[str, Any] = {}
    with suppress(ValueError):
        table = tomllib.loads(texts["pyproject.toml"])
    if not (texts["setup.py"] or table.keys() & {"project", "build-system"}):  # it may only configure a linter
        return None
    system, setup = table.get("build-system", {}), texts["setup.py"]
    requires = [str(one) for one in system.get("requires", ("setuptools", "wheel"))]
    is_pure = str(system.get("build-backend", "setuptools")).startswith(_PURE_BACKENDS)
    has_extension, adds_files = bool(_EXTENSION.search(setup)), bool(_ADDS_FILES.search(setup))
    extras = [*table.get("project", {}).get("optional-dependencies", ()), *_DICT_KEY.findall(setup)]
    needs_our_torch = (has_extension and "torch" in setup) or any(re.match(r"torch\b", one) for one in requires)
    needs_pip = not is_pure or (has_extension and not needs_our_torch)  # which fetches what the build requires
    return Package(
        folder,
        has_extension,
        is_generated=needs_pip or adds_files or bool(_VERSION_FILE.search(texts["pyproject.toml"] + setup)),
        requires=requires,
        needs_our_torch=needs_our_torch,
        can_be_editable=not adds_files,
        extra=next((name for name in _EXTRAS if name in extras), None),
    )
