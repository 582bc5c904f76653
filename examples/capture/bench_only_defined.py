"""A report that the script never runs. It returns the timer's mean, in milliseconds."""

import torch
import triton
from scale_kernel import PROVIDERS


@triton.testing.perf_report(
    triton.testing.Benchmark(
        ["size"], [2**18, 2**22], "provider", ["triton"], ["Triton"], "scale-mean", {}, ylabel="ms"
    )
)
def mean_time(size, provider):
    x = torch.randn(size, device="cuda")
    return triton.testing.do_bench(lambda: PROVIDERS[provider](x, 2.0))
