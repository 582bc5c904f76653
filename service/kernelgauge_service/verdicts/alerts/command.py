"""The command that measures an alert's cell again, in the same series."""

from __future__ import annotations

import shlex
from typing import Any

from kernelgauge.cells import Cell, Scalar, format_scalar
from kernelgauge.compare.outcomes import is_crash
from kernelgauge_service.verdicts.alerts.models import ChangedCell

_CPU_TIMER = "cpu-wall"
_RETIMER = "cupti-cold"


def repeat_command(origin: dict[str, Any], benchmark: str, cell: ChangedCell) -> str | None:
    """None unless the run's `origin` says where the benchmark came from."""
    source = origin.get("sources", {}).get(benchmark)
    if not source or source.startswith("-") or origin["command"] not in ("run", "capture"):
        return None
    timer, terms = cell.timer or "", {"provider": cell.provider, **cell.params}
    if origin["command"] == "capture":
        # One capture can hold both sweeps, and a series' timer says which was its own. A failed cell has no timer.
        quick = timer.endswith("quick") if cell.series_id else origin.get("quick")
        flags = ["--quick" if quick else "--full", *(["--retime"] if timer.startswith(_RETIMER) else [])]
        if is_crash(Cell(benchmark, cell.params, cell.provider), cell.failure or "ok"):  # no filter would select it
            return shlex.join(["kernelgauge", "capture", source, *flags])
    else:
        terms = {"benchmark": benchmark, **terms}  # a capture names its reports only after it has filtered them
        flags = ["--quick"] if origin.get("quick") else []  # a quick value need not be in the full matrix
        flags += ["--device", "cpu"] if timer == _CPU_TIMER else ["--timer", timer] if timer else []
    wanted = ", ".join(f"{_filter_word(name)}={_filter_word(value)}" for name, value in terms.items())
    return shlex.join(["kernelgauge", origin["command"], source, *flags, "--filter", wanted])


def _filter_word(value: Scalar) -> str:
    if not isinstance(value, str) or value.isidentifier():
        return format_scalar(value)
    return f"'{value}'" if '"' in value else f'"{value}"'
