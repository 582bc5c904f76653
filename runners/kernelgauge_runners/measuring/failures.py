"""Builds the results of cells, and the messages of those that have failed."""

from __future__ import annotations

import traceback
from pathlib import Path
from typing import Any

from kernelgauge.document.cells import Cell
from kernelgauge.document.schema import Result, Status
from kernelgauge.errors import UserError
from kernelgauge.redaction import redact

_MESSAGE_LENGTH = 2_000
_NOT_THE_USERS = ("kernelgauge_runners", "site-packages", "dist-packages")


def result_of(cell: Cell, **fields: Any) -> Result:
    return Result(benchmark=cell.benchmark, params=cell.params, provider=cell.provider, **fields)


def without_timing(cell: Cell, status: Status, message: str) -> Result:
    return result_of(cell, status=status, message=storable(message))


def storable(message: str) -> str:
    """Return a message that a document can hold. Secrets are removed first, since shortening could split one."""
    return redact(message[: 10 * _MESSAGE_LENGTH])[:_MESSAGE_LENGTH].replace("\0", "").encode(errors="replace").decode()


def describe_error(error: BaseException) -> str:
    """Return the error's type and text, and the last line of the user's own code that it passed through."""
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
    """Whether memory ran out. For two of these errors torch has no type of its own, only a text."""
    on_the_gpu = type(error).__name__ == "OutOfMemoryError" or "CUDA error: out of memory" in str(error)
    return on_the_gpu or isinstance(error, MemoryError) or "DefaultCPUAllocator: can't allocate memory" in str(error)
