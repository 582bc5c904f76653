"""The activation benchmarks."""

import torch
from torch.nn import functional

import kernelgauge as kg
from kernelgauge_kernels.providers import compiled, ours


def eager(x: torch.Tensor) -> torch.Tensor:
    gate, up = x.chunk(2, dim=-1)
    return functional.silu(gate) * up


def reference(x: torch.Tensor) -> torch.Tensor:
    return eager(x.float()).to(x.dtype)


@kg.benchmark(
    providers={"triton": ours("activation.kernel", "silu_and_mul"), "torch": eager, "compile": compiled(eager)},
    reference=reference,
)
@kg.axis("dim", [1024, 4096, 6144, 8192], quick=[4096])
@kg.axis("batch_size", kg.powers_of_two(1, 16384), quick=[8, 512])
def silu_and_mul(dim: int, batch_size: int, device: str) -> kg.Case:
    x = torch.randn(batch_size, 2 * dim, dtype=torch.bfloat16, device=device)
    return kg.Case(args=(x,), bytes_moved=3 * x.nbytes // 2)
