"""Two reports in one file, neither of them a time, saved to a folder that need not exist."""

import torch
import triton
from scale_kernel import PROVIDERS


def sweep(ylabel):
    return triton.testing.Benchmark(
        x_names=["rows", "columns"],
        x_vals=[(1024, 1024), (8192, 4096)],
        line_arg="provider",
        line_vals=list(PROVIDERS),
        line_names=list(PROVIDERS),
        plot_name=f"scale-{ylabel.split()[0].lower()}",
        args={},
        ylabel=ylabel,
    )


@triton.testing.perf_report(sweep("Bandwidth (GB/s)"))
def bandwidth(rows, columns, provider):
    x = torch.randn(rows, columns, device="cuda")
    times = triton.testing.do_bench(lambda: PROVIDERS[provider](x, 2.0), quantiles=[0.5, 0.2, 0.8])
    return [2 * x.nbytes / milliseconds / 1e6 for milliseconds in times]


@triton.testing.perf_report(sweep("Memory (MiB)"))
def memory(rows, columns, provider):
    x = torch.randn(rows, columns, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    PROVIDERS[provider](x, 2.0)
    return (torch.cuda.max_memory_allocated() - before) / 2**20


if __name__ == "__main__":
    bandwidth.run(print_data=True, save_path="plots")
    memory.run(print_data=True, save_path="plots")
