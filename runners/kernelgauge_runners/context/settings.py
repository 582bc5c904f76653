"""A repository's settings, from `kernelgauge.toml` or `[tool.kernelgauge]` in `pyproject.toml`."""

from __future__ import annotations

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError

from kernelgauge.document.parsing import describe_error
from kernelgauge.document.schema import Name, Text
from kernelgauge.errors import UserError
from kernelgauge_runners.planning.suites import is_file_name

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


WHAT_TO_CONFIGURE = 'set suites = ["suite.py"] or scripts = ["bench.py"] in kernelgauge.toml'


class Settings(BaseModel):
    """Defaults for flags. There is no token here: a pull request can edit this file."""

    model_config = ConfigDict(extra="forbid", strict=True)

    server: Name | None = None
    project: Name | None = None
    spool: Name | None = None
    suites: list[Name] = []
    timers: list[Name] = []
    packages: list[Name] = []
    cell_timeout: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    scripts: list[Name] = []
    hooks: dict[Name, Name] = {}
    retime: bool = False
    min_effect: Annotated[float, Field(gt=0, lt=1)] | None = None  # a 5 that means 5% would hide every change
    build: Text | None = None
    build_sources: list[Name] = []
    import_paths: list[Name] = []
    benchmark_files: list[Name] = []
    paths: dict[Name, list[Name]] = {}
    ignored_paths: list[Name] = []

    _folder: Path | None = PrivateAttr(default=None)

    @property
    def folder(self) -> Path | None:
        """The file's folder. `build` runs there, and `build_sources` and `import_paths` are relative to it."""
        return self._folder


def load_settings(folder: Path | None = None) -> Settings:
    """The nearest settings at or above `folder`, up to the repository's root. Paths are relative to their file."""
    start = (folder or Path.cwd()).resolve()
    for place in (start, *start.parents):
        for path in (place / "kernelgauge.toml", place / "pyproject.toml"):
            if (table := _read_table(path)) is not None:
                return _anchor(_validate(table, path), place, start)
        if (place / ".git").exists():
            break
    return Settings()


def _read_table(path: Path) -> Any:
    try:
        content = path.read_bytes()
        if path.name == "kernelgauge.toml":
            return tomllib.loads(content.decode("utf-8-sig"))
        # Another tool's broken file is not ours to complain about.
        tools = tomllib.loads(content.decode("utf-8-sig")).get("tool") if b"kernelgauge" in content else None
    except FileNotFoundError:
        return None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from error
    return tools.get("kernelgauge") if isinstance(tools, dict) else None


def _validate(table: Any, path: Path) -> Settings:
    if not isinstance(table, dict):
        raise UserError(f"In {path}, tool.kernelgauge must be a table.")
    if "token" in table:
        raise UserError(f"A token does not belong in {path}; revoke it, and put a new one in KERNELGAUGE_TOKEN.")
    named = {key.replace("-", "_"): value for key, value in table.items()}
    if unknown := [key for key in named if key not in Settings.model_fields]:
        raise UserError(
            f"{path} has the setting {unknown[0]!r}, which is not one of {', '.join(Settings.model_fields)}."
        )
    try:
        return Settings.model_validate(named)
    except ValidationError as error:
        raise UserError(f"In {path}, {describe_error(error.errors()[0])}.") from None


def _anchor(settings: Settings, place: Path, start: Path) -> Settings:
    if settings.spool:
        settings.spool = str(place / os.path.expanduser(settings.spool))  # noqa: PTH111 - Path raises on ~nobody
    settings.suites = [
        os.path.relpath(place / suite, start) if is_file_name(suite) else suite for suite in settings.suites
    ]
    settings.scripts = [_anchor_script(script, place, start) for script in settings.scripts]
    settings.hooks = {module: os.path.relpath(place / file, start) for module, file in settings.hooks.items()}
    settings._folder = place
    return settings


def _anchor_script(text: str, place: Path, start: Path) -> str:
    """A script can have arguments, or be a command. Only the words that are paths change."""
    if text.endswith(".py") and os.path.exists(place / text):  # noqa: PTH110 - Path raises on a name that is too long
        return os.path.relpath(place / text, start)
    if place == start:
        return text

    def anchored(word: str) -> str:
        is_path = word.endswith(".py") or (os.sep in word and os.path.exists(place / word))  # noqa: PTH110
        if not is_path or word.startswith(("-", os.sep)):
            return word
        path = os.path.relpath(place / word, start)
        return path if os.sep in path or path.endswith(".py") else f"{os.curdir}{os.sep}{path}"

    try:
        return shlex.join(map(anchored, shlex.split(text)))
    except ValueError:  # reported when it is to be run
        return text
