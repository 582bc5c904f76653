"""The `scaling_penalties` benchmark."""

from __future__ import annotations

import torch

import kernelgauge as kg
from kernelgauge_kernels.providers import our_kernel, pytorch, third_parties, with_triton


def eager(logits: torch.Tensor, penalties: torch.Tensor) -> torch.Tensor:
    return torch.where(logits > 0, logits / penalties, logits * penalties)


@kg.benchmark(
    providers={
        "triton": with_triton(lambda: our_kernel("penalties", "scaling_penalties")),
        **pytorch(eager),
        **third_parties(sglang=lambda: kg.skip("sglang has only an in-place form, which is torch.compile")),
    },
    reference=lambda logits, penalties: eager(logits.float(), penalties.float()).to(logits.dtype),
)
@kg.axis("batch_size", kg.powers_of_two(1, 2048), quick=[16])
@kg.axis("vocab_size", kg.powers_of_two(1024, 65536), quick=[32768])
def scaling_penalties(batch_size: int, vocab_size: int, device: str) -> kg.Case:
    logits = torch.randn(batch_size, vocab_size, dtype=torch.bfloat16, device=device)
    penalties = torch.empty_like(logits).uniform_(0.5, 2)
    return kg.Case(args=(logits, penalties), bytes_moved=3 * logits.nbytes)
