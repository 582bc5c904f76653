"""A script for cost.py to capture. Its smallest cells wait for the host, so they would show a slower launch."""

import torch
from torch.nn import functional
from triton.testing import do_bench

OPERATIONS = {
    "softmax": lambda x: x.softmax(-1),
    "rms_norm": lambda x: x * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-6),
    "linear": lambda x: functional.linear(x, x[:256]),
    "chain": lambda x: sum(x * factor for factor in range(16)),
}

for rows in (1, 16, 256, 4096):
    x = torch.randn(rows, 4096, dtype=torch.bfloat16, device="cuda")
    for name, operation in OPERATIONS.items():
        print(name, rows, do_bench(lambda operation=operation, x=x: operation(x), return_mode="median"))
