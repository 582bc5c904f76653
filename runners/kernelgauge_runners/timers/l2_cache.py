"""Empties the GPU's L2 cache."""

from __future__ import annotations

from functools import cache

import torch

_SMALLEST_FLUSH = 128 * 2**20


def l2_bytes() -> int:
    return int(torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size)


def flush_l2() -> None:
    _flush_buffer(torch.cuda.current_device()).zero_()


@cache
def _flush_buffer(index: int) -> torch.Tensor:
    return torch.empty(max(_SMALLEST_FLUSH, 2 * l2_bytes()) // 4, dtype=torch.int32, device=f"cuda:{index}")
