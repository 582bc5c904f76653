"""The rotary embedding in plain PyTorch."""

from __future__ import annotations

import torch

_BASE = 10000.0


def make_cos_sin_cache(positions: int, rotary_dim: int, device: str) -> torch.Tensor:
    frequencies = _BASE ** -(torch.arange(0, rotary_dim, 2, device=device) / rotary_dim)
    angles = torch.outer(torch.arange(positions, device=device), frequencies)
    return torch.cat([angles.cos(), angles.sin()], dim=-1)


def rope(
    positions: torch.Tensor,
    q: torch.Tensor,
    k: torch.Tensor,
    head_dim: int,
    cos_sin_cache: torch.Tensor,
    is_neox: bool,
    v: torch.Tensor | None = None,
    k_buffer: torch.Tensor | None = None,
    v_buffer: torch.Tensor | None = None,
    cache_loc: torch.Tensor | None = None,
) -> None:
    """The float32 cache promotes the arithmetic, so there is one rounding."""
    cos, sin = cos_sin_cache[positions, None].chunk(2, dim=-1)
    for x in (q, k):
        rotary = x.unflatten(1, (-1, head_dim))[..., : cos_sin_cache.shape[1]]
        first, second = rotary.chunk(2, dim=-1) if is_neox else (rotary[..., 0::2], rotary[..., 1::2])
        rotated = [first * cos - second * sin, second * cos + first * sin]
        rotary.copy_(torch.stack(rotated, dim=-2 if is_neox else -1).flatten(-2))
    if v is not None and k_buffer is not None and v_buffer is not None:
        k_buffer[cache_loc] = k
        v_buffer[cache_loc] = v
