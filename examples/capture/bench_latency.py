"""One report in SGLang's manner: microseconds, the upper bound before the lower, and a short sweep in CI mode."""

import os

import torch
from scale_kernel import PROVIDERS
from triton.testing import Benchmark, do_bench_cudagraph, perf_report

SIZES = [2**20] if os.environ.get("SGLANG_IS_IN_CI") == "true" else [2**16, 2**20, 2**24]


@perf_report(
    Benchmark(
        x_names=["size"],
        x_vals=SIZES,
        line_arg="provider",
        line_vals=["triton", "torch"],
        line_names=["Triton", "PyTorch"],
        plot_name="scale-latency",
        args={"dtype": torch.bfloat16},
        ylabel="us",
    )
)
def latency(size, provider, dtype):
    x = torch.randn(size, dtype=dtype, device="cuda")
    median, low, high = do_bench_cudagraph(lambda: PROVIDERS[provider](x, 2.0), quantiles=[0.5, 0.2, 0.8])
    return 1000 * median, 1000 * high, 1000 * low


if __name__ == "__main__":
    latency.run(print_data=True)
