"""A script for cost.py to capture. Its small cells would show a slower launch, from the host or in a graph."""

from functools import partial

import torch
from torch.nn import functional
from triton.testing import do_bench, do_bench_cudagraph

OPERATIONS = {
    "softmax": lambda x: x.softmax(-1),
    "rms_norm": lambda x: x * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-6),
    "linear": lambda x: functional.linear(x, x[:256]),
    "chain": lambda x: sum(x * factor for factor in range(16)),
}

for rows in (1, 16, 256, 4096):
    x = torch.randn(rows, 4096, dtype=torch.bfloat16, device="cuda")
    for name, operation in OPERATIONS.items():
        call = partial(operation, x)
        eager_ms = do_bench(call, return_mode="median")
        graph_ms = do_bench_cudagraph(call, rep=5, return_mode="median")
        print(name, rows, eager_ms, graph_ms)
