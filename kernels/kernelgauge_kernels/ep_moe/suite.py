"""The `ep_moe_silu_and_mul` benchmark."""

from __future__ import annotations

from functools import partial

import torch
from torch.nn import functional

import kernelgauge as kg
from kernelgauge_kernels.providers import Function, our_kernel, pytorch, third_parties, with_triton

# One row in eight belongs to another rank, below or above the local range.
_EXPERTS, _FIRST, _LAST = 16, 1, 14


def eager(
    gateup: torch.Tensor, out: torch.Tensor, expert_ids: torch.Tensor, scales: torch.Tensor, first: int, last: int
) -> None:
    local = (expert_ids >= first) & (expert_ids <= last)
    inverses = scales[expert_ids.clamp(first, last) - first].reciprocal().to(gateup.dtype)
    gate, up = gateup.chunk(2, dim=-1)
    out.copy_(torch.where(local[:, None], functional.silu(gate) * up * inverses[:, None], out))


def _triton(block_size: int) -> Function:
    return partial(our_kernel("ep_moe", "ep_moe_silu_and_mul"), block_size=block_size)


@kg.benchmark(
    providers={"triton": with_triton(_triton), **pytorch(eager), **third_parties()},
    reference=lambda gateup, *others: eager(gateup.float(), *others),
)
@kg.axis("batch_size", [64, 128, 256, 512, 640, 768, 1024, 2048, 4096], quick=[256])
@kg.axis("hidden_size", [1024, 2048, 4096, 8192], quick=[4096])
@kg.axis("block_size", [128, 256, 512], quick=[512])
def ep_moe_silu_and_mul(batch_size: int, hidden_size: int, device: str) -> kg.Case:
    gateup = torch.randn(batch_size, hidden_size, dtype=torch.bfloat16, device=device)
    out = gateup.new_full((batch_size, hidden_size // 2), 100.0)
    expert_ids = torch.randperm(batch_size, dtype=torch.int32, device=device) % _EXPERTS
    scales = torch.empty(_LAST - _FIRST + 1, device=device).uniform_(0.5, 2)
    moved = 3 * out.nbytes * len(scales) // _EXPERTS + expert_ids.nbytes + scales.nbytes
    # Four roundings against the reference's one.
    return kg.Case(args=(gateup, out, expert_ids, scales, _FIRST, _LAST), bytes_moved=moved, rtol=2.5e-2, atol=1e-3)
