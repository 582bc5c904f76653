"""An autotuned Triton matrix product beside cuBLAS: `kernelgauge run gemm.py`."""

import torch
import triton
import triton.language as tl

import kernelgauge as kg

CONFIGS = [
    triton.Config({"ROWS": rows, "COLUMNS": columns}, num_warps=warps, num_stages=stages)
    for rows, columns, warps, stages in [(128, 256, 8, 3), (256, 128, 8, 3), (128, 128, 4, 4), (64, 64, 4, 4)]
]


@triton.autotune(CONFIGS, key=["m", "n", "k"])
@triton.jit
def linear_kernel(x, weight, out, m, n, k, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, k, 64):
        along = start + tl.arange(0, 64)
        left = tl.load(x + (rows % m)[:, None] * k + along)
        total = tl.dot(left, tl.load(weight + (columns % n) * k + along[:, None]), total)
    tl.store(out + rows[:, None] * n + columns, total, mask=(rows[:, None] < m) & (columns < n))


def linear(x, weight):
    """For a k that is a multiple of 64."""
    (m, k), n = x.shape, len(weight)
    out = x.new_empty(m, n)
    linear_kernel[lambda tile: (triton.cdiv(m, tile["ROWS"]), triton.cdiv(n, tile["COLUMNS"]))](x, weight, out, m, n, k)
    return out


@kg.benchmark(
    providers={"torch": torch.nn.functional.linear, "triton": kg.Provider(linear, gpu_only=True)},
    reference=lambda x, weight: x.float() @ weight.float().T,
)
@kg.axis("m, n, k", [(16, 4096, 4096), (2048, 4096, 4096), (8192, 8192, 8192)], quick=[(16, 256, 256)])
def gemm(m: int, n: int, k: int, device: str) -> kg.Case:
    x = torch.randn(m, k, dtype=torch.bfloat16, device=device)
    weight = torch.randn(n, k, dtype=torch.bfloat16, device=device) / k**0.5
    return kg.Case(args=(x, weight), flops=2 * m * n * k)
