"""The Triton kernel of the rotary embedding."""

from __future__ import annotations

import torch
import triton
import triton.language as tl

from kernelgauge_kernels.checks import FLOATS, INDICES, check_tensor, check_whole, half_width
from kernelgauge_kernels.device_functions import prefetch, wait_for_inputs
from kernelgauge_kernels.launch import Tiling, ceil_div, launch, next_power_of_two


def rope(
    positions: torch.Tensor,
    q: torch.Tensor,
    k: torch.Tensor,
    head_dim: int,
    cos_sin_cache: torch.Tensor,
    is_neox: bool = True,
    v: torch.Tensor | None = None,
    k_buffer: torch.Tensor | None = None,
    v_buffer: torch.Tensor | None = None,
    cache_loc: torch.Tensor | None = None,
    *,
    pdl: bool = True,
) -> None:
    """Rotate `q` and `k`, both `[tokens, heads * head_dim]`, in place and in one launch.

    Given `v`, the same launch also writes the rotated `k` and `v` to rows `cache_loc` of the buffers. Checking
    positions and slots would need a synchronisation, so the caller must keep them in range, and the slots distinct.
    """
    check_tensor("q", q, FLOATS, [None, None], strided_rows=True)
    tokens, device = len(q), q.device
    check_tensor("k", k, [q.dtype], [tokens, None], device, strided_rows=True)
    check_tensor("positions", positions, INDICES, [tokens], device)
    check_tensor("cos_sin_cache", cos_sin_cache, [torch.float32], [None, None], device)
    pairs = half_width("cos_sin_cache", cos_sin_cache)
    if tokens and not len(cos_sin_cache):
        raise ValueError("cos_sin_cache must have a row for every position, but has none.")
    check_whole("head_dim", head_dim, 1)
    if 2 * pairs > head_dim:
        raise ValueError(f"The rotary dimension, {2 * pairs}, must not exceed head_dim, {head_dim}.")
    q_heads, k_heads = _count_heads("q", q, head_dim), _count_heads("k", k, head_dim)
    _check_kv_write(k, v, k_buffer, v_buffer, cache_loc)
    padded_pairs, padded_head = next_power_of_two(pairs), next_power_of_two(head_dim)
    elements, warps = _tiling(tokens * max(q_heads, k_heads), 2 * pairs < head_dim, v is not None, is_neox)
    heads = max(elements // (2 * padded_pairs if v is None else padded_head), 1)
    programs_per_token = ceil_div(max(q_heads, k_heads), heads)
    launch(
        _rope,
        tokens * programs_per_token,
        device,
        *(positions, cos_sin_cache, cache_loc, q, k, v, k_buffer, v_buffer),
        *(0 if tensor is None else tensor.stride(0) for tensor in (q, k, v, k_buffer, v_buffer)),
        *(q_heads, k_heads, programs_per_token),
        NEOX=bool(is_neox),
        HEAD_DIM=head_dim,
        PAIRS=pairs,
        PADDED_HEAD=padded_head,
        PADDED_PAIRS=padded_pairs,
        HEADS=heads,
        num_warps=warps,
        pdl=pdl,
    )


def _tiling(heads: int, partial: bool, kv_write: bool, is_neox: bool) -> Tiling:
    if heads <= 512:  # bound by latency, so each thread does as little as it can
        return Tiling(256, 2 if kv_write else 1)
    if not partial:
        return Tiling(1024, 4)
    if kv_write:
        return Tiling(2048, 4)
    return Tiling(2048, 16 if is_neox else 8)  # each layout is 1% to 2% slower with the other's


def _count_heads(name: str, tensor: torch.Tensor, head_dim: int) -> int:
    heads, rest = divmod(tensor.shape[1], head_dim)
    if rest:
        raise ValueError(f"The width of {name}, {tensor.shape[1]}, must be a multiple of head_dim, {head_dim}.")
    return heads


def _check_kv_write(
    k: torch.Tensor,
    v: torch.Tensor | None,
    k_buffer: torch.Tensor | None,
    v_buffer: torch.Tensor | None,
    cache_loc: torch.Tensor | None,
) -> None:
    if v is None and k_buffer is None and v_buffer is None and cache_loc is None:
        return
    if v is None or k_buffer is None or v_buffer is None or cache_loc is None:
        raise ValueError("The KV-cache write needs all of v, k_buffer, v_buffer and cache_loc.")
    check_tensor("v", v, [k.dtype], k.shape, k.device, strided_rows=True)
    check_tensor("k_buffer", k_buffer, [k.dtype], [None, k.shape[1]], k.device, strided_rows=True)
    check_tensor("v_buffer", v_buffer, [k.dtype], k_buffer.shape, k.device, strided_rows=True)
    check_tensor("cache_loc", cache_loc, INDICES, [len(k)], k.device)
    if len(k_buffer) < len(k):
        raise ValueError(f"The buffers must have a row for each of the {len(k)} tokens, not {len(k_buffer)}.")


@triton.jit
def _load_pairs(
    heads: tl.tensor, exist: tl.tensor, NEOX: tl.constexpr, PAIRS: tl.constexpr, PADDED_PAIRS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The first and the second member of every pair, for a column of pointers to heads."""
    if NEOX:
        columns = tl.arange(0, PADDED_PAIRS)[None, :]
        mask = exist & (columns < PAIRS)
        first, second = tl.load(heads + columns, mask), tl.load(heads + PAIRS + columns, mask)
    else:
        # One dense load, split in registers: two loads of every other element would not be vectorised.
        columns = tl.arange(0, 2 * PADDED_PAIRS)[None, :]
        both = tl.load(heads + columns, exist & (columns < 2 * PAIRS))
        first, second = tl.split(tl.reshape(both, heads.shape[0], PADDED_PAIRS, 2))
    return first.to(tl.float32), second.to(tl.float32)


@triton.jit
def _store_pairs(
    heads: tl.tensor, exist: tl.tensor, first: tl.tensor, second: tl.tensor, NEOX: tl.constexpr, PAIRS: tl.constexpr
) -> None:
    if NEOX:
        columns = tl.arange(0, first.shape[1])[None, :]
        mask = exist & (columns < PAIRS)
        tl.store(heads + columns, first, mask)
        tl.store(heads + PAIRS + columns, second, mask)
    else:
        columns = tl.arange(0, 2 * first.shape[1])[None, :]
        tl.store(heads + columns, tl.interleave(first, second), exist & (columns < 2 * PAIRS))


@triton.jit
def _rope(
    positions: tl.tensor,
    cos_sin_cache: tl.tensor,
    cache_loc: tl.tensor,
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    k_buffer: tl.tensor,
    v_buffer: tl.tensor,
    q_stride: tl.tensor,
    k_stride: tl.tensor,
    v_stride: tl.tensor,
    k_buffer_stride: tl.tensor,
    v_buffer_stride: tl.tensor,
    Q_HEADS: tl.constexpr,
    K_HEADS: tl.constexpr,
    PROGRAMS_PER_TOKEN: tl.constexpr,
    NEOX: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    PAIRS: tl.constexpr,
    PADDED_HEAD: tl.constexpr,
    PADDED_PAIRS: tl.constexpr,
    HEADS: tl.constexpr,
    PDL: tl.constexpr,
) -> None:
    """A program takes the same `HEADS` heads of one token's q, k and v, and issues every load before any store."""
    token = (tl.program_id(0) // PROGRAMS_PER_TOKEN).to(tl.int64)
    heads = tl.program_id(0) % PROGRAMS_PER_TOKEN * HEADS + tl.arange(0, HEADS)[:, None]
    in_q, in_k, starts = heads < Q_HEADS, heads < K_HEADS, heads * HEAD_DIM
    q += token * q_stride + starts
    k += token * k_stride + starts
    tokens = tl.num_programs(0) // PROGRAMS_PER_TOKEN
    prefetch(positions, tokens, PDL)
    if v is not None:
        prefetch(cache_loc, tokens, PDL)
    wait_for_inputs(PDL)

    position = tl.load(positions + token).to(tl.int64)
    q_first, q_second = _load_pairs(q, in_q, NEOX, PAIRS, PADDED_PAIRS)
    k_first, k_second = _load_pairs(k, in_k, NEOX, PAIRS, PADDED_PAIRS)
    if v is not None:
        slot = tl.load(cache_loc + token).to(tl.int64)
        columns = tl.arange(0, PADDED_HEAD)[None, :]
        in_head = in_k & (columns < HEAD_DIM)
        value = tl.load(v + token * v_stride + starts + columns, in_head)
        if 2 * PAIRS < HEAD_DIM:
            in_tail = in_head & (columns >= 2 * PAIRS)
            tail = tl.load(k + columns, in_tail)
    tl.debug_barrier()  # or the assembler moves loads behind the wait for the angles, a third trip to memory
    pairs = tl.broadcast_to(tl.arange(0, PADDED_PAIRS)[None, :], HEADS, PADDED_PAIRS)
    angles = cos_sin_cache + position * (2 * PAIRS) + pairs
    cos, sin = tl.load(angles, pairs < PAIRS), tl.load(angles + PAIRS, pairs < PAIRS)

    _store_pairs(q, in_q, q_first * cos - q_second * sin, q_second * cos + q_first * sin, NEOX, PAIRS)
    k_first, k_second = k_first * cos - k_second * sin, k_second * cos + k_first * sin
    _store_pairs(k, in_k, k_first, k_second, NEOX, PAIRS)
    if v is not None:
        k_buffer += slot * k_buffer_stride + starts
        _store_pairs(k_buffer, in_k, k_first, k_second, NEOX, PAIRS)
        if 2 * PAIRS < HEAD_DIM:
            tl.store(k_buffer + columns, tail, in_tail)
        tl.store(v_buffer + slot * v_buffer_stride + starts + columns, value, in_head)
