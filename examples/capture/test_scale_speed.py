"""`pytest` shows these times, and `kernelgauge capture -- pytest` stores them."""

import pytest
import torch
from scale_kernel import PROVIDERS


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("size", [2**20, 2**24])
def test_scale(kernel_benchmark, size, provider):
    x = torch.randn(size, device="cuda")
    kernel_benchmark.bytes_moved = 2 * x.nbytes
    scaled = kernel_benchmark(PROVIDERS[provider], x, 2.0)
    torch.testing.assert_close(scaled, x + x)
