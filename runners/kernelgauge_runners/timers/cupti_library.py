"""The copies of CUPTI that a process can use, and how to detach one.

Once anything has used a copy, it stays attached, and adds 0.4 µs to each kernel of a graph and some time to a launch.
"""

from __future__ import annotations

import ctypes
import importlib.util
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def torchs_cupti() -> ctypes.CDLL | None:
    with suppress(OSError):
        return ctypes.CDLL(f"libcupti.so.{_cuda_version()[0]}", os.RTLD_NOLOAD)
    return None


@cache
def preferred_cupti() -> ctypes.CDLL | None:
    """Torch's copy, or Triton's version 12 in place of a later one.

    Version 13 shuts out every other copy for good, even once it is detached. Triton's profiler could then not start.
    """
    if _cuda_version()[0] > 12 and (triton := importlib.util.find_spec("triton")) and triton.origin:
        with suppress(OSError):
            return ctypes.CDLL(str(Path(triton.origin).parent / "backends/nvidia/lib/cupti/libcupti.so.12"))
    return torchs_cupti()


def can_detach() -> bool:
    """Before CUDA 12.6, that crashes a process that has used graphs."""
    import torch

    return _cuda_version() >= (12, 6) and torchs_cupti() is not None and not torch._C._autograd._profiler_enabled()


def detach(cupti: ctypes.CDLL) -> None:
    """Whatever needs this copy next attaches it again, which takes some 10 ms."""
    import torch

    torch.cuda.synchronize()
    cupti.cuptiFinalize()


def detach_torchs_cupti() -> None:
    """Do so if it is safe. Triton's profiler may have been told to use the same copy, and needs it to stay."""
    if can_detach() and "triton.profiler" not in sys.modules and (cupti := torchs_cupti()):
        detach(cupti)


def _cuda_version() -> tuple[int, ...]:
    import torch

    return tuple(map(int, (torch.version.cuda or "0").split(".")[:2]))
