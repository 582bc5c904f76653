"""Launches a kernel on its tensors' GPU and the caller's stream."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl


class Tiling(NamedTuple):
    """How many elements one program takes, and with how many warps."""

    elements: int
    warps: int


def tiling(elements: int) -> Tiling:
    """Sixteen bytes a thread, in tiles large enough for Hopper, which starts only 0.8 programs a nanosecond."""
    return Tiling(1024, 4) if elements < 2**21 else Tiling(2048, 8)


def launch(kernel: Any, programs: int, device: torch.device, *args: Any, pdl: bool = True, **options: Any) -> None:
    """Launch a 1-D grid. `pdl` asks for programmatic dependent launch, where the GPU and Triton have it."""
    if device.type != "cuda" and isinstance(kernel, triton.JITFunction):  # the interpreter's kernels are not
        raise ValueError(f"The Triton kernels need tensors on a CUDA device, not on {device}.")
    if programs == 0:
        return
    pdl = pdl and _supports_pdl(device)
    if pdl:
        options["launch_pdl"] = True  # Triton before 3.4, and on ROCm, refuses the option even when it is off
    with torch.cuda.device(device.index if device.type == "cuda" else -1):
        kernel[(programs,)](*args, PDL=pdl, **options)


# Triton's own two cost microseconds a call outside a kernel.
def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def next_power_of_two(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


@cache
def _supports_pdl(device: torch.device) -> bool:
    on_nvidia = device.type == "cuda" and torch.version.hip is None
    return on_nvidia and hasattr(tl.extra.cuda, "gdc_wait") and torch.cuda.get_device_capability(device) >= (9, 0)
