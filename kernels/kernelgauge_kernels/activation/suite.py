"""The `silu_and_mul`, `gelu_and_mul` and `gelu_tanh_and_mul` benchmarks."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

import kernelgauge as kg
from kernelgauge_kernels.activation.eager import activation_and_mul
from kernelgauge_kernels.providers import Function, our_kernel, pytorch, their_function, third_parties, with_triton

_LIGER_FORWARDS = {"silu": "swiglu", "gelu_tanh": "geglu"}


def _liger(activation: str) -> Function:
    if activation not in _LIGER_FORWARDS:
        kg.skip("liger_kernel has only the tanh form of GELU")
    unit = _LIGER_FORWARDS[activation]
    forward = their_function(f"liger_kernel.ops.{unit}", f"{unit}_forward")
    return lambda gate, up: forward(gate, up)[2]


def _declare(activation: str) -> Any:
    name = f"{activation}_and_mul"

    def reference(*parts: torch.Tensor) -> torch.Tensor:
        return activation_and_mul(activation, torch.cat(parts, dim=-1).float()).to(parts[0].dtype)

    providers = {
        "triton": with_triton(lambda: partial(our_kernel("activation", "activation_and_mul"), activation)),
        **pytorch(partial(activation_and_mul, activation)),
        **third_parties(
            flashinfer=lambda: their_function("flashinfer.activation", name),
            liger=lambda: _liger(activation),
            sglang=lambda: their_function("sglang.kernels.ops.activation.activation", name),
            sgl_kernel=lambda: their_function("sgl_kernel", name),
        ),
    }

    @kg.benchmark(name=name, providers=providers, reference=reference)
    @kg.axis("dim", [1024, 4096, 6144, 8192], quick=[4096])
    @kg.axis("batch_size", kg.powers_of_two(1, 16384), quick=[8, 512])
    def case(dim: int, batch_size: int, provider: str, device: str) -> kg.Case:
        # Liger takes gate and up as two contiguous tensors, and should not pay for splitting them.
        widths = (dim, dim) if provider == "liger" else (2 * dim,)
        parts = [torch.randn(batch_size, width, dtype=torch.bfloat16, device=device) for width in widths]
        return kg.Case(args=parts, bytes_moved=3 * batch_size * dim * torch.bfloat16.itemsize)

    return case


silu_and_mul = _declare("silu")
gelu_and_mul = _declare("gelu")
gelu_tanh_and_mul = _declare("gelu_tanh")
