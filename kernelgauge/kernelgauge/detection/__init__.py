"""The statistics: pure functions over arrays, with no state and no database. docs/detection.md states the rules."""

from kernelgauge.detection.comparison import Comparison, Verdict, compare_runs, compare_with_history
from kernelgauge.detection.detector import detect
from kernelgauge.detection.findings import Analysis, Cause, CellChange, Change, Kind, Status
from kernelgauge.detection.recovery import came_back
from kernelgauge.detection.window import DEFAULT_MIN_EFFECT, WINDOW_COMMITS, Series, Window, relative_spread

__all__ = [
    "DEFAULT_MIN_EFFECT",
    "WINDOW_COMMITS",
    "Analysis",
    "Cause",
    "CellChange",
    "Change",
    "Comparison",
    "Kind",
    "Series",
    "Status",
    "Verdict",
    "Window",
    "came_back",
    "compare_runs",
    "compare_with_history",
    "detect",
    "relative_spread",
]
