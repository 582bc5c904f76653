"""The part of a branch that one window judges."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kernelgauge.detection import WINDOW_COMMITS, Window
from kernelgauge.detection.window import Flags
from kernelgauge_service.history.branches import Branch, PlacedRun
from kernelgauge_service.history.windows import RunData
from kernelgauge_service.settings.model import Rules

# In measured commits. A window's first quarter is only a baseline, so a run must lie somewhat further in. One that
# stops short of the branch's head has no say about its last quarter either: what follows is out of its sight.
_AHEAD = WINDOW_COMMITS * 5 // 8
_UNSETTLED = WINDOW_COMMITS // 4
_REACH = 4  # how far after itself a run can move an alert


@dataclass(frozen=True)
class Span:
    """Positions on the branch."""

    first: int  # of the window; 0 unless older runs exist
    last: int
    settled: int  # the last commit whose alerts the window decides
    done: int  # runs up to here need no other window


def span_around(position: int, measured: Sequence[int], branch: Branch) -> Span:
    """The window in which to judge a run at `position`. Its size is fixed, so the cost of a run is too."""
    end = max(bisect_left(measured, position) + _AHEAD, WINDOW_COMMITS - 1)
    if end >= len(measured) - 1:
        head = len(branch.commits)
        return Span(measured[-WINDOW_COMMITS] if len(measured) > WINDOW_COMMITS else 0, head, head, head)
    start, settled = end - WINDOW_COMMITS + 1, end - _UNSETTLED
    return Span(measured[start] if start else 0, measured[end], measured[settled], measured[settled - _REACH])


class Script(NamedTuple):
    """A captured script that has crashed outside any cell."""

    benchmark: str  # what its crash is stored as
    ran: Flags  # by row: whether it gave values and did not crash


@dataclass(frozen=True)
class Stretch:
    """A span with its runs loaded."""

    branch: Branch
    span: Span
    rules: Rules
    rows: list[PlacedRun]
    data: RunData
    scripts: Mapping[int, Script] = field(default_factory=dict)  # by the id of the crash's cell

    @cached_property
    def window(self) -> Window:
        return self.data.window(self.rows, truncated=self.span.first > 0)

    @cached_property
    def row_of_run(self) -> dict[int, int]:
        return {run.id: row for row, (_, run) in enumerate(self.rows)}

    @cached_property
    def columns_of_cell(self) -> dict[int, list[int]]:
        columns = defaultdict(list)
        for column, cell_id in enumerate(self.data.columns.cell_ids):
            columns[cell_id].append(column)
        return dict(columns)

    @cached_property
    def columns_of_benchmark(self) -> dict[str, list[int]]:
        """Without the providers that are only for comparison."""
        columns = defaultdict(list)
        for column, series in enumerate(self.data.columns.series):
            if not self.rules.is_comparison_only(series.benchmark, series.provider):
                columns[series.benchmark].append(column)
        return dict(columns)

    @property
    def reaches_head(self) -> bool:
        return self.span.last >= len(self.branch.commits)

    def column_of(self, series_id: int | None) -> int | None:
        ids = self.data.columns.ids
        column = int(ids.searchsorted(series_id or 0))
        return column if column < len(ids) and ids[column] == series_id else None

    def position_of(self, commit_id: int | None) -> int:
        """-1 for a commit that has left the branch."""
        return self.branch.position_of_id.get(commit_id or 0, -1)

    def commit_at(self, position: int) -> int:
        return self.branch.commits[position].id

    def measured_between(self, after: int, before: int) -> int:
        """How many measured commits lie strictly between two positions."""
        return len({position for position, _ in self.rows if after < position < before})

    def ran(self, cell_id: int) -> Flags:
        """By row: whether the cell gave a value, or the script whose crash it stands for did."""
        if cell_id in self.scripts and cell_id not in self.columns_of_cell:
            return self.scripts[cell_id].ran
        return np.asarray(np.isfinite(self.window.values[:, self.columns_of_cell.get(cell_id, [])]).any(axis=1))
