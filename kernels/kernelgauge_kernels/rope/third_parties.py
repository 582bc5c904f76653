"""Other libraries' rotary embeddings, behind the arguments of ours."""

from __future__ import annotations

from typing import Any

import torch

import kernelgauge as kg
from kernelgauge_kernels.providers import Function, their_function

_SGLANG_MODULE = "sglang.kernels.ops.attention.rope"


def flashinfer(kv_write: bool) -> Function:
    _skip_kv_write("flashinfer", kv_write)
    return their_function("flashinfer.rope", "apply_rope_with_cos_sin_cache_inplace")


def sgl_kernel(kv_write: bool) -> Function:
    _skip_kv_write("sgl_kernel", kv_write)
    return their_function("sgl_kernel", "rotary_embedding")


def liger(head_dim: int, rotary_dim: int, is_neox: bool, kv_write: bool) -> Function:
    _skip_kv_write("liger_kernel", kv_write)
    if not is_neox:
        kg.skip("liger_kernel has only the NeoX layout")
    forward = their_function("liger_kernel.ops.rope", "rope_forward")

    def run(_: torch.Tensor, q: torch.Tensor, k: torch.Tensor, *others: Any, cos_sin: torch.Tensor) -> None:
        cos, sin = cos_sin
        q, k = (x.view(-1, len(cos), x.shape[1] // head_dim, head_dim).transpose(1, 2) for x in (q, k))
        forward(q, k, cos, sin, rotary_dim=rotary_dim)

    return run


def sglang(head_dim: int, rotary_dim: int, kv_write: bool) -> Function:
    if kv_write and rotary_dim < head_dim:
        kg.skip("sglang fuses the KV-cache write only when the whole head rotates")
    apply = their_function(_SGLANG_MODULE, "apply_rope_with_cos_sin_cache_inplace")
    bundle = their_function(_SGLANG_MODULE, "FusedSetKVBufferArg")

    def run(
        positions: torch.Tensor, q: torch.Tensor, k: torch.Tensor, _: int, cache: torch.Tensor, neox: bool, *kv: Any
    ) -> None:
        q, k = (x.unflatten(1, (-1, head_dim))[..., :rotary_dim] for x in (q, k))
        apply(q, k, cache, positions, is_neox=neox, fused_args=bundle(*kv) if kv else None)

    return run


def _skip_kv_write(package: str, kv_write: bool) -> None:
    if kv_write:
        kg.skip(f"{package} does not fuse a 16-bit KV-cache write into its rotary embedding")
