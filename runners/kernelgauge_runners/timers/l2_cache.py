"""Empties the GPU's L2 cache."""

from __future__ import annotations

from functools import cache

import torch

_SMALLEST_FLUSH = 128 * 2**20
_AMD_LAST_LEVEL_BYTES = 256 * 2**20  # the largest Infinity Cache. It lies behind the L2, and torch does not report it


def l2_bytes() -> int:
    return int(torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size)


def flush_bytes() -> int:
    return max(_SMALLEST_FLUSH, 2 * l2_bytes(), 2 * _AMD_LAST_LEVEL_BYTES if torch.version.hip else 0)


def flush_l2() -> None:
    _flush_buffer(torch.cuda.current_device()).zero_()


@cache
def _flush_buffer(index: int) -> torch.Tensor:
    return torch.empty(flush_bytes() // 4, dtype=torch.int32, device=f"cuda:{index}")
