"""The `rope` benchmark."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

import kernelgauge as kg
from kernelgauge_kernels.providers import our_kernel, pytorch, third_parties, with_triton
from kernelgauge_kernels.rope import eager
from kernelgauge_kernels.rope.third_parties import flashinfer, liger, sgl_kernel, sglang

_HEADS = 16  # of q, and of k and v


@kg.benchmark(
    providers={
        "triton": with_triton(lambda pdl: partial(our_kernel("rope", "rope"), pdl=pdl)),
        **pytorch(eager.rope),
        **third_parties(flashinfer=flashinfer, liger=liger, sglang=sglang, sgl_kernel=sgl_kernel),
    },
    reference=lambda *args, **_: eager.rope(*args),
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
    cache = eager.make_cos_sin_cache(seq_len + 1, rotary_dim, device)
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
