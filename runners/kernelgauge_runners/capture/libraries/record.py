"""Hooks `kernelgauge.record`, which a script with a timing loop of its own calls for each cell."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kernelgauge.document.schema import Result


def install(recording: ModuleType) -> None:
    recording.listeners.append(_keep)


def _keep(result: Result, params: Mapping[str, object]) -> None:
    # Not at the top: importing this imports kernelgauge, and so installs this hook.
    from kernelgauge_runners.capture.inside.recorder import Report, current_recorder

    assert result.value is not None
    recorder = current_recorder()
    recorder.has_run_a_report = True
    report = Report(result.benchmark, label="", file=sys.argv[0])
    # Within a report's cell, the number comes from the timers that the cell has used, which --retime changes.
    enclosing = recorder.open_cell
    if cell := recorder.select(report, params, result.provider):
        with recorder.measuring(report, cell) as current:
            facts = result.model_dump(include={"unit", "better", "metric", "samples", "bytes_moved", "flops"})
            timed = enclosing or current
            current.outcome = timed.measured([result.value], timer=result.timer or timed.timer, timings=[], **facts)
