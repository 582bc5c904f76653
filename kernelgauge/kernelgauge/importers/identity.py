"""An imported run's id, which comes from what was measured, so that a second import is recognised."""

from __future__ import annotations

from datetime import datetime

from kernelgauge.document.cells import params_key
from kernelgauge.document.parsing import content_hash
from kernelgauge.document.schema import Result, RunDocument
from kernelgauge.document.units import parse_unit
from kernelgauge.importers.table import header_key

# Stored runs have these ids: whatever changes them makes every file import a second time.
_ID_PREFIX = "import-"


def content_id(document: RunDocument, branch: str | None, measured_at: datetime | None) -> str:
    """It ignores how the file was saved, and all that one clone knows about the commit and another does not.

    `branch` is the one that the user named, if any: importing again with it must be able to place a run anew.
    `measured_at` tells apart two runs with equal values, and is given only where saving the file cannot change it.
    """
    place = [
        document.commit.sha,
        branch,
        document.purpose,
        document.device.name,
        measured_at and measured_at.timestamp(),
    ]
    return _ID_PREFIX + content_hash([place, sorted(map(_essence, document.results))])[:32]


def _essence(result: Result) -> str:
    unit = parse_unit(result.unit or "")
    value = None if result.value is None else f"{result.value * unit.scale:.9g}"  # a spreadsheet keeps 15 digits
    # Providers and the names of parameters are headers, whose case and spacing a spreadsheet's user may have changed.
    params = sorted(params_key({header_key(name): param}) for name, param in result.params.items())
    series = [result.benchmark, params, header_key(result.provider), result.metric, result.timer]
    return content_hash([series, result.status, value, unit.stored, result.better])
