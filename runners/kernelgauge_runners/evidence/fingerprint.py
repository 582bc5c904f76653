"""Makes a cell's fingerprint: the kernels that one call launches, in a form that two runs can compare."""

from __future__ import annotations

import ctypes
import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from kernelgauge.document import limits
from kernelgauge_runners.evidence import machine_code, triton_code
from kernelgauge_runners.timers import cuda_driver
from kernelgauge_runners.timers.cuda_driver import Launch, SmLimits

# From cuda_occupancy.h, for compute capability 7.0 and later.
_WARP = 32
_PARTITIONS = 4
_REGISTER_UNIT = 256


def fingerprint_of(launches: Sequence[Launch]) -> dict[str, Any]:
    """The fields of a `Fingerprint`, and the `shares` of its kernels. A script's interpreter may lack pydantic."""
    counted = dict(list(Counter(launches).items())[: limits.ENTRIES])
    times = dict.fromkeys(launches, 0.0)
    for launch in launches:
        times[launch] += launch.us
    total = sum(times.values()) if machine_code.is_wanted() else 0
    sm = cuda_driver.sm_limits()
    return {
        "kernels": [_describe(launch, count, sm) for launch, count in counted.items()],
        "sm_count": sm and sm.sms,
        "shares": [round(times[launch] / total, 3) for launch in counted] if total and len(counted) > 1 else None,
    }


def occupancy_of(launch: Launch, sm: SmLimits) -> dict[str, Any]:
    """How many of a launch's blocks fit on an SM, what limits that, and how many waves its grid then takes."""
    if not (launch.grid and launch.block and launch.registers and launch.shared_memory is not None):
        return {}
    warps = math.ceil(math.prod(launch.block) / _WARP)
    registers = _round_up(launch.registers * _WARP, _REGISTER_UNIT)
    shared = _round_up(launch.shared_memory + sm.reserved_shared_bytes, 128 if sm.capability >= (8, 0) else 256)
    fitting = {
        "warps": sm.threads // _WARP // warps,
        "blocks": sm.blocks,
        "registers": sm.registers // _PARTITIONS // registers * _PARTITIONS // warps,
        "shared memory": sm.shared_bytes // max(shared, 1),
    }
    limit = min(fitting, key=fitting.__getitem__)
    blocks = max(fitting[limit], 1)
    return {
        "blocks_per_sm": blocks,
        "occupancy": round(blocks * warps * _WARP / sm.threads, 4),
        "limited_by": limit,
        "waves": float(f"{math.prod(launch.grid) / (blocks * sm.sms):.4g}"),
    }


@lru_cache(maxsize=1024)
def demangle(name: str) -> str:
    """A kernel's name as a fingerprint has it."""
    with suppress(OSError):
        library = ctypes.CDLL("libstdc++.so.6")
        (function := library["__cxa_demangle"]).restype = ctypes.c_void_p
        if name.startswith("_Z") and (text := function(name.encode(), None, None, None)):
            name = ctypes.string_at(text).decode(errors="replace")
            ctypes.CDLL(None).free(ctypes.c_void_p(text))
    return name[: limits.TEXT_LENGTH]


def _describe(launch: Launch, count: int, sm: SmLimits | None) -> dict[str, Any]:
    code = triton_code.code_of(launch)
    if sm and machine_code.is_wanted():
        if launch.function and not code:
            code = machine_code.code_in_driver(launch.function, launch.name)
        if code:
            machine_code.leave_for_supervisor(code, sm.capability)
    return {
        "name": demangle(launch.name),
        "launches": count,
        "grid": list(launch.grid) if launch.grid else None,
        "block": list(launch.block) if launch.block else None,
        "registers": launch.registers,
        "shared_memory": launch.shared_memory,
        "spills": None if launch.local_memory is None else launch.local_memory // 4,  # in words, as Triton counts
        "code_hash": code and code.hash,
        "config": launch.config and launch.config[: limits.TEXT_LENGTH],
        **(occupancy_of(launch, sm) if sm else {}),
    }


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit
