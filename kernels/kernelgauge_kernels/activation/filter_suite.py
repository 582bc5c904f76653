"""The `activation_filter` benchmark: what skipping the rows of absent experts saves."""

from __future__ import annotations

import torch

import kernelgauge as kg
from kernelgauge_kernels.activation.eager import filtered
from kernelgauge_kernels.providers import our_kernel, pytorch, their_function, third_parties, with_triton

_UNTOUCHED = 100.0
_ATOL = 1e-3  # the default follows the size of the values, which the untouched rows would set

_triton = with_triton(lambda: our_kernel("activation", "activation_and_mul"))


def reference(op: str, x: torch.Tensor, out: torch.Tensor, expert_ids: torch.Tensor | None) -> torch.Tensor:
    return filtered(op, x.float(), out, expert_ids)


@kg.benchmark(
    providers={
        "filtered": _triton,
        "unfiltered": _triton,
        **pytorch(filtered),
        **third_parties(sglang=lambda: their_function("sglang.kernels.ops.activation.activation", "run_activation")),
    },
    reference=reference,
)
@kg.axis("op", ["silu", "gelu"])
@kg.axis("dim", [1024, 4096, 8192], quick=[4096])
@kg.axis("batch_size", [64, 256, 1024, 4096, 16384], quick=[1024])
@kg.axis("skip_ratio", [0, 0.25, 0.5], quick=[0.25])
def activation_filter(op: str, dim: int, batch_size: int, skip_ratio: float, provider: str, device: str) -> kg.Case:
    x = torch.randn(batch_size, 2 * dim, dtype=torch.bfloat16, device=device)
    out = x.new_full((batch_size, dim), _UNTOUCHED)
    if provider == "unfiltered":
        return kg.Case(args=(op, x, out, None), bytes_moved=3 * out.nbytes, atol=_ATOL)
    skipped = round(skip_ratio * batch_size)
    order = torch.randperm(batch_size, dtype=torch.int32, device=device)
    expert_ids = torch.where(order < skipped, -1, order % 8)
    moved = 3 * (batch_size - skipped) * out[0].nbytes + expert_ids.nbytes
    return kg.Case(args=(op, x, out, expert_ids), bytes_moved=moved, atol=_ATOL)
