"""The `rope` benchmark."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

import kernelgauge as kg
from kernelgauge_kernels.providers import Function, library_function, our_kernel, pytorch, third_parties, with_triton

_HEADS = 16  # of q, and of k and v
_SGLANG_MODULE = "sglang.kernels.ops.attention.rope"
_BASE = 10000.0


def make_cos_sin_cache(positions: int, rotary_dim: int, device: str) -> torch.Tensor:
    frequencies = _BASE ** -(torch.arange(0, rotary_dim, 2, device=device) / rotary_dim)
    angles = torch.outer(torch.arange(positions, device=device), frequencies)
    return torch.cat([angles.cos(), angles.sin()], dim=-1)


def eager(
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
    """The rotation in plain PyTorch. The float32 cache promotes the arithmetic, so there is one rounding."""
    cos, sin = cos_sin_cache[positions, None].chunk(2, dim=-1)
    for x in (q, k):
        rotary = x.unflatten(1, (-1, head_dim))[..., : cos_sin_cache.shape[1]]
        first, second = rotary.chunk(2, dim=-1) if is_neox else (rotary[..., 0::2], rotary[..., 1::2])
        rotated = [first * cos - second * sin, second * cos + first * sin]
        rotary.copy_(torch.stack(rotated, dim=-2 if is_neox else -1).flatten(-2))
    if v is not None and k_buffer is not None and v_buffer is not None:
        k_buffer[cache_loc] = k
        v_buffer[cache_loc] = v


def _flashinfer(kv_write: bool) -> Function:
    _skip_kv_write("flashinfer", kv_write)
    return library_function("flashinfer.rope", "apply_rope_with_cos_sin_cache_inplace")


def _sgl_kernel(kv_write: bool) -> Function:
    _skip_kv_write("sgl_kernel", kv_write)
    return library_function("sgl_kernel", "rotary_embedding")


def _liger(head_dim: int, rotary_dim: int, is_neox: bool, kv_write: bool) -> Function:
    _skip_kv_write("liger_kernel", kv_write)
    if not is_neox:
        kg.skip("liger_kernel has only the NeoX layout")
    forward = library_function("liger_kernel.ops.rope", "rope_forward")

    def run(_: torch.Tensor, q: torch.Tensor, k: torch.Tensor, *others: Any, cos_sin: torch.Tensor) -> None:
        cos, sin = cos_sin
        q, k = (x.view(-1, len(cos), x.shape[1] // head_dim, head_dim).transpose(1, 2) for x in (q, k))
        forward(q, k, cos, sin, rotary_dim=rotary_dim)

    return run


def _sglang(head_dim: int, rotary_dim: int, kv_write: bool) -> Function:
    if kv_write and rotary_dim < head_dim:
        kg.skip("sglang fuses the KV-cache write only when the whole head rotates")
    apply = library_function(_SGLANG_MODULE, "apply_rope_with_cos_sin_cache_inplace")
    bundle = library_function(_SGLANG_MODULE, "FusedSetKVBufferArg")

    def run(
        positions: torch.Tensor, q: torch.Tensor, k: torch.Tensor, _: int, cache: torch.Tensor, neox: bool, *kv: Any
    ) -> None:
        q, k = (x.unflatten(1, (-1, head_dim))[..., :rotary_dim] for x in (q, k))
        apply(q, k, cache, positions, is_neox=neox, fused_args=bundle(*kv) if kv else None)

    return run


def _skip_kv_write(package: str, kv_write: bool) -> None:
    if kv_write:
        kg.skip(f"{package} does not fuse a 16-bit KV-cache write into its rotary embedding")


@kg.benchmark(
    providers={
        "triton": with_triton(lambda pdl: partial(our_kernel("rope", "rope"), pdl=pdl)),
        **pytorch(eager),
        **third_parties(flashinfer=_flashinfer, liger=_liger, sglang=_sglang, sgl_kernel=_sgl_kernel),
    },
    reference=lambda *args, **_: eager(*args),
)
@kg.axis("head_dim, rotary_dim", [(64, 64), (128, 128), (512, 128)], quick=[(64, 64)])
@kg.axis("is_neox", [True, False])
@kg.axis("batch_size", [1, 8], quick=[8])
@kg.axis("seq_len", [1, 256, 512, 1024], quick=[256])
@kg.axis("kv_write, pdl", [(False, False), (True, False), (True, True)])
def rope(
    head_dim: int,
    rotary_dim: int,
    is_neox: bool,
    batch_size: int,
    seq_len: int,
    kv_write: bool,
    provider: str,
    device: str,
) -> kg.Case:
    tokens = batch_size * seq_len
    positions = torch.arange(1, seq_len + 1, device=device).repeat(batch_size)  # position 0 would rotate nothing
    cache = make_cos_sin_cache(seq_len + 1, rotary_dim, device)
    random = partial(torch.randn, tokens, _HEADS * head_dim, dtype=torch.bfloat16, device=device)
    q, k = random(), random()
    rotated_bytes = k.nbytes * rotary_dim // head_dim
    args: list[Any] = [positions, q, k, head_dim, cache, is_neox]
    moved = 4 * rotated_bytes + positions.nbytes + cache[1:].nbytes
    if kv_write:
        slots = torch.randperm(tokens, device=device)
        args += [random(), torch.zeros_like(k), torch.zeros_like(k), slots]
        moved += 4 * k.nbytes - rotated_bytes + slots.nbytes
    # Liger is handed the angles of a sequence, which a model looks up once for all its layers.
    kwargs = {"cos_sin": torch.stack(cache[1:].chunk(2, dim=-1))} if provider == "liger" else {}
    return kg.Case(args=args, kwargs=kwargs, bytes_moved=moved)
