"""Tells which runs show that a script does not crash.

A capture stores a crash outside any cell as a cell of its own, which never has a value. So whether it works goes by
the script that each run's origin names as a benchmark's source.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from kernelgauge.cells import Cell

_INCIDENTAL = re.compile(r"\S*/\S*|0x\w+|\d+|\n.*", re.DOTALL)  # paths, addresses, sizes, line numbers and details


def is_crash(cell: Cell, status: str) -> bool:
    return status == "error" and not (cell.params or cell.provider)


def is_same_error(first: str | None, second: str | None) -> bool:
    """All of a script's crashes are one cell, so only their messages tell a new one from an old one."""
    return _INCIDENTAL.sub("", first or "") == _INCIDENTAL.sub("", second or "")


def script_sources(origin: Mapping[str, Any] | None) -> dict[str, str]:
    """By benchmark. An interrupted capture may have stopped short of a crash, so it has none."""
    is_whole_capture = origin and origin.get("command") == "capture" and not origin.get("interrupted")
    return dict(origin.get("sources", {})) if origin and is_whole_capture else {}


def clean_runs(sources: Sequence[Mapping[str, str]], benchmark: str, crashed: Collection[int]) -> dict[int, list[str]]:
    """By their place, the other runs of the script whose crash is called `benchmark`, and its benchmarks in each."""
    script = next((sources[run][benchmark] for run in sorted(crashed, reverse=True) if benchmark in sources[run]), None)
    found = {run: [name for name, source in own.items() if source == script] for run, own in enumerate(sources)}
    return {run: names for run, names in found.items() if names and run not in crashed}
