"""Turns what went wrong into a result. This needs no torch."""

from __future__ import annotations

import traceback
from pathlib import Path
from typing import Any

from kernelgauge.cells import Cell
from kernelgauge.document import Result, Status
from kernelgauge.errors import UserError
from kernelgauge.redaction import redact

_MESSAGE_LENGTH = 2_000
_NOT_THE_USERS = ("kernelgauge_runners", "site-packages", "dist-packages")


def result_of(cell: Cell, **fields: Any) -> Result:
    return Result(benchmark=cell.benchmark, params=cell.params, provider=cell.provider, **fields)


def without_timing(cell: Cell, status: Status, message: str) -> Result:
    return result_of(cell, status=status, message=storable(message))


def storable(message: str) -> str:
    """Secrets go before it is cut, which could leave half of one."""
    return redact(message[: 10 * _MESSAGE_LENGTH])[:_MESSAGE_LENGTH].replace("\0", "").encode(errors="replace").decode()


def describe_error(error: BaseException) -> str:
    if isinstance(error, UserError):
        return str(error)
    text = redact(str(error).strip())  # here, as the suite may have set variables of its own
    if text.startswith("CUDA error"):
        text = text.partition("\n")[0]  # the rest is the same advice every time
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not set(Path(frame.filename).parts).intersection(_NOT_THE_USERS)]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}{': ' if text else ''}{text}{place}"


def is_out_of_memory(error: BaseException) -> bool:
    torchs = type(error).__name__ == "OutOfMemoryError" or "CUDA error: out of memory" in str(error)
    return torchs or isinstance(error, MemoryError) or "DefaultCPUAllocator: can't allocate memory" in str(error)
