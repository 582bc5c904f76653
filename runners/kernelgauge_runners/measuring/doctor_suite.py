"""The kernels whose steadiness `kernelgauge doctor` reports: bound by launch, latency, bandwidth and power."""

import torch

import kernelgauge as kg


@kg.benchmark(providers={"torch": torch.neg})
@kg.axis("size", [2**14, 2**22, 2**26])
def copy(size: int, device: str) -> kg.Case:
    return kg.Case(args=(torch.rand(size // 4, device=device),), bytes_moved=2 * size)


@kg.benchmark(name="matrix product", providers={"torch": kg.Provider(torch.matmul, gpu_only=True)})
def matrix_product(device: str) -> kg.Case:
    return kg.Case(args=tuple(torch.randn(2, 8192, 8192, dtype=torch.float16, device=device)))
