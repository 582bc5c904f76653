"""Cells that have no number, and which of them stand when a commit has several runs.

A capture stores a script's crash outside any cell as a cell of its own, which never has a value. So whether it works
goes by the script that each run's origin names as a benchmark's source.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from kernelgauge.document.cells import Cell
from kernelgauge.document.schema import Status

_NOTE_LENGTH = 500
_GRAVITY = ("skipped", "timeout", "error", "incorrect")
_INCIDENTAL = re.compile(r"\S*/\S*|0x\w+|\d+|\n.*", re.DOTALL)  # paths, addresses, sizes, line numbers and details


class Outcome(NamedTuple):
    """A cell whose status was not ok in one run."""

    run: int
    key: Any  # equal for equal cells
    cell: Cell
    status: Status
    message: str | None
    tainted: bool = False

    @property
    def note(self) -> str:
        return f"{self.status}: {self.message[:_NOTE_LENGTH]}" if self.message else self.status


def standing_outcomes(outcomes: Iterable[Outcome], measured: Collection[Any]) -> dict[Any, Outcome]:
    """Each cell's gravest outcome. A repeat that measured the cell clears it, unless it is a wrong result."""
    gravest = {one.key: one for one in sorted(outcomes, key=lambda one: (_GRAVITY.index(one.status), not one.tainted))}
    return {key: outcome for key, outcome in gravest.items() if key not in measured or outcome.status == "incorrect"}


def is_crash(cell: Cell, status: str) -> bool:
    return status == "error" and not (cell.params or cell.provider)


def is_same_error(first: str | None, second: str | None) -> bool:
    """All of a script's crashes are one cell, so only their messages tell a new one from an old one."""
    return _INCIDENTAL.sub("", first or "") == _INCIDENTAL.sub("", second or "")


def script_sources(origin: Mapping[str, Any] | None) -> dict[str, str]:
    """Each benchmark's script. An interrupted capture may have stopped short of a crash, so it gives none."""
    is_whole_capture = origin and origin.get("command") == "capture" and not origin.get("interrupted")
    return dict(origin.get("sources", {})) if origin and is_whole_capture else {}


def undone_crashes(outcomes: Sequence[Outcome], sources: Mapping[int, Mapping[str, str]]) -> set[Any]:
    """The keys of the crashes that a clean repeat of the script clears, among one commit's runs.

    `sources` has each run's `script_sources`.
    """
    crashes = [one for one in outcomes if is_crash(one.cell, one.status)]
    return {
        one.key
        for one in crashes
        if clean_runs(sources, one.cell.benchmark, {c.run for c in crashes if c.key == one.key})
    }


def clean_runs(
    sources: Mapping[int, Mapping[str, str]], benchmark: str, crashed: Collection[int]
) -> dict[int, list[str]]:
    """The other runs of the script whose crash is called `benchmark`, and its benchmarks in each."""
    script = next(
        (own[benchmark] for run, own in reversed(list(sources.items())) if run in crashed and benchmark in own), None
    )
    found = {run: [name for name, source in own.items() if source == script] for run, own in sources.items()}
    return {run: names for run, names in found.items() if names and run not in crashed}
