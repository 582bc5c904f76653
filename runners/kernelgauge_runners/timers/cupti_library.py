"""The CUPTI that torch has loaded, and how to detach it from the process.

Once anything has used it, it stays attached, and adds 0.4 µs to each kernel of a graph and some time to each launch.
"""

from __future__ import annotations

import ctypes
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def load_cupti() -> ctypes.CDLL | None:
    with suppress(OSError):
        found = re.search(r"/.*/libcupti\.so[.\d]*$", Path("/proc/self/maps").read_text(), re.MULTILINE)
        return ctypes.CDLL(found[0]) if found else None
    return None


def can_detach() -> bool:
    """Before CUDA 12.6, that crashes a process that has used graphs."""
    import torch

    if not (torch.version.cuda and load_cupti()):
        return False
    version = tuple(map(int, torch.version.cuda.split(".")[:2]))
    return version >= (12, 6) and not torch._C._autograd._profiler_enabled()


def detach_cupti(*, was_free: bool = False) -> None:
    """Do so if it is safe. Whatever needs CUPTI next attaches it again, which takes some 10 ms.

    Unless CUPTI `was_free` of subscribers, Triton's profiler may be running, and that needs it to stay.
    """
    import torch

    if can_detach() and (was_free or "triton.profiler" not in sys.modules) and (cupti := load_cupti()):
        torch.cuda.synchronize()
        cupti.cuptiFinalize()
