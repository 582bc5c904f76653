"""The kernel whose steadiness `kernelgauge doctor` reports: bound by launch, by latency and by bandwidth."""

import torch

import kernelgauge as kg


@kg.benchmark(providers={"torch": torch.neg})
@kg.axis("size", [2**14, 2**22, 2**26])
def copy(size: int, device: str) -> kg.Case:
    return kg.Case(args=(torch.rand(size // 4, device=device),), bytes_moved=2 * size)
