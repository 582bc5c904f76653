"""A suite for a kernel of your own. In this folder: `kernelgauge run --quick`."""

from collections.abc import Callable

import torch

import kernelgauge as kg


def build_triton() -> Callable[[torch.Tensor], torch.Tensor]:
    from softmax_kernel import softmax  # here, so that a host without Triton can load the suite

    return softmax


def exact(x: torch.Tensor) -> torch.Tensor:
    return torch.softmax(x.double(), -1)


@kg.benchmark(
    providers={
        "triton": kg.Provider(build=build_triton, gpu_only=True, requires=["triton"]),
        "torch": lambda x: torch.softmax(x, -1),
    },
    reference=exact,
)
@kg.axis("dtype", ["bfloat16", "float32"], quick=["bfloat16"])
@kg.axis("width", [1000, 4096, 16384], quick=[1000, 4096])
@kg.axis("rows", kg.powers_of_two(1, 4096), quick=[8, 512])
def softmax(dtype: str, width: int, rows: int, device: str) -> kg.Case:
    if device == "cpu" and rows * width > 2**22:
        kg.skip("too large for a CPU")
    x = torch.randn(rows, width, dtype=getattr(torch, dtype), device=device)
    return kg.Case(args=(x,), bytes_moved=2 * x.nbytes)
