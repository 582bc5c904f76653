"""The `silu_and_mul`, `gelu_and_mul` and `gelu_tanh_and_mul` benchmarks, and `activation_filter`, which skips rows."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch.nn import functional

import kernelgauge as kg
from kernelgauge_kernels.providers import Function, library_function, our_kernel, pytorch, third_parties, with_triton

_LIGER_FORWARDS = {"silu": "swiglu", "gelu_tanh": "geglu"}
_UNTOUCHED = 100.0
_ATOL = 1e-3  # the default follows the size of the values, which the untouched rows would set


def eager(activation: str, x: torch.Tensor) -> torch.Tensor:
    gate, up = x.chunk(2, dim=-1)
    if activation == "silu":
        return functional.silu(gate) * up
    return functional.gelu(gate, approximate="tanh" if activation == "gelu_tanh" else "none") * up


def eager_filtered(op: str, x: torch.Tensor, out: torch.Tensor, expert_ids: torch.Tensor | None) -> torch.Tensor:
    """Computes every row and keeps some: picking the rows first would need a synchronisation."""
    result = eager(op, x)
    return out.copy_(result if expert_ids is None else torch.where(expert_ids[:, None] == -1, out, result))


def _liger(activation: str) -> Function:
    if activation not in _LIGER_FORWARDS:
        kg.skip("liger_kernel has only the tanh form of GELU")
    unit = _LIGER_FORWARDS[activation]
    forward = library_function(f"liger_kernel.ops.{unit}", f"{unit}_forward")
    return lambda gate, up: forward(gate, up)[2]


def _declare(activation: str) -> Any:
    name = f"{activation}_and_mul"

    def reference(*parts: torch.Tensor) -> torch.Tensor:
        return eager(activation, torch.cat(parts, dim=-1).float()).to(parts[0].dtype)

    providers = {
        "triton": with_triton(lambda: partial(our_kernel("activation", "activation_and_mul"), activation)),
        **pytorch(partial(eager, activation)),
        **third_parties(
            flashinfer=lambda: library_function("flashinfer.activation", name),
            liger=lambda: _liger(activation),
            sglang=lambda: library_function("sglang.kernels.ops.activation.activation", name),
            sgl_kernel=lambda: library_function("sgl_kernel", name),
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

_triton = with_triton(lambda: our_kernel("activation", "activation_and_mul"))


def _filter_reference(op: str, x: torch.Tensor, out: torch.Tensor, expert_ids: torch.Tensor | None) -> torch.Tensor:
    return eager_filtered(op, x.float(), out, expert_ids)


@kg.benchmark(
    providers={
        "filtered": _triton,
        "unfiltered": _triton,
        **pytorch(eager_filtered),
        **third_parties(sglang=lambda: library_function("sglang.kernels.ops.activation.activation", "run_activation")),
    },
    reference=_filter_reference,
)
@kg.axis("op", ["silu", "gelu"])
@kg.axis("dim", [1024, 4096, 8192], quick=[4096])
@kg.axis("batch_size", [64, 256, 1024, 4096, 16384], quick=[1024])
@kg.axis("skip_ratio", [0, 0.25, 0.5], quick=[0.25])
def activation_filter(op: str, dim: int, batch_size: int, skip_ratio: float, provider: str, device: str) -> kg.Case:
    x = torch.randn(batch_size, 2 * dim, dtype=torch.bfloat16, device=device)
    out = x.new_full((batch_size, dim), _UNTOUCHED)
    if provider == "unfiltered":
        return kg.Case(args=(op, x, out, None), bytes_moved=3 * out.nbytes, atol=_ATOL)
    skipped = round(skip_ratio * batch_size)
    order = torch.randperm(batch_size, dtype=torch.int32, device=device)
    expert_ids = torch.where(order < skipped, -1, order % 8)
    moved = 3 * (batch_size - skipped) * out[0].nbytes + expert_ids.nbytes
    return kg.Case(args=(op, x, out, expert_ids), bytes_moved=moved, atol=_ATOL)
