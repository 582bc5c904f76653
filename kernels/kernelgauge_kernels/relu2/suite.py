"""The `relu2` benchmark."""

from __future__ import annotations

import torch

import kernelgauge as kg
from kernelgauge_kernels.providers import library_function, our_kernel, pytorch, third_parties, with_triton


def eager(x: torch.Tensor) -> torch.Tensor:
    return x.relu().square()


@kg.benchmark(
    providers={
        "triton": with_triton(lambda: our_kernel("relu2", "relu2")),
        **pytorch(eager),
        **third_parties(
            liger=lambda: library_function("liger_kernel.ops.relu_squared", "relu_squared_forward"),
            sglang=lambda: library_function("sglang.kernels.ops.activation.activation", "relu2"),
        ),
    },
    reference=lambda x: eager(x.float()).to(x.dtype),
)
@kg.axis("dim", [1024, 4096, 6144, 8192], quick=[4096])
@kg.axis("batch_size", kg.powers_of_two(1, 16384), quick=[8, 512])
def relu2(dim: int, batch_size: int, device: str) -> kg.Case:
    x = torch.randn(batch_size, dim, dtype=torch.bfloat16, device=device)
    return kg.Case(args=(x,), bytes_moved=2 * x.nbytes)
