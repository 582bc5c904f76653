"""The `qknorm` benchmark."""

from __future__ import annotations

import torch
from torch.nn import functional

import kernelgauge as kg
from kernelgauge_kernels.providers import Function, library_function, our_kernel, pytorch, third_parties, with_triton

_EPS = 1e-6


def eager(q: torch.Tensor, k: torch.Tensor, q_weight: torch.Tensor, k_weight: torch.Tensor) -> None:
    for x, weight in ((q, q_weight), (k, k_weight)):
        x.copy_(functional.rms_norm(x, weight.shape, weight, _EPS))


def reference(
    q: torch.Tensor, k: torch.Tensor, q_weight: torch.Tensor, k_weight: torch.Tensor, *, in_place: bool = True
) -> list[torch.Tensor] | None:
    results = []
    for x, weight in ((q, q_weight), (k, k_weight)):
        norm = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=torch.float32)
        scaled = (x * torch.rsqrt(norm.square() / len(weight) + _EPS)).mul_(weight)
        results.append(x.copy_(scaled) if in_place else scaled.to(x.dtype))
    return None if in_place else results


def _two_streams(device: str) -> Function:
    """Our kernel unfused: one launch for q and one beside it for k."""
    kernel, side = our_kernel("qknorm", "qknorm"), torch.cuda.Stream(device)

    def run(q: torch.Tensor, k: torch.Tensor, q_weight: torch.Tensor, k_weight: torch.Tensor) -> None:
        main = torch.cuda.current_stream()
        side.wait_stream(main)
        kernel(q, k[:, :0], q_weight, k_weight)
        with torch.cuda.stream(side):
            kernel(q[:, :0], k, q_weight, k_weight)
        main.wait_stream(side)

    return run


def _two_calls(module: str) -> Function:
    rmsnorm = library_function(module, "rmsnorm")

    def run(q: torch.Tensor, k: torch.Tensor, q_weight: torch.Tensor, k_weight: torch.Tensor) -> None:
        for x, weight in ((q, q_weight), (k, k_weight)):
            # Given three axes it takes a kernel made for heads, with a warp for each instead of a block.
            rmsnorm(x, weight, _EPS, out=x)

    return run


def _liger() -> Function:
    forward = library_function("liger_kernel.ops.rms_norm", "rms_norm_forward")

    def run(
        q: torch.Tensor, k: torch.Tensor, q_weight: torch.Tensor, k_weight: torch.Tensor, *, in_place: bool
    ) -> list[torch.Tensor]:
        # The "gemma" casting with no offset is the one that rounds once.
        return [forward(x, weight, _EPS, 0.0, "gemma", None)[0] for x, weight in ((q, q_weight), (k, k_weight))]

    return run


@kg.benchmark(
    providers={
        "triton": with_triton(lambda: our_kernel("qknorm", "qknorm")),
        "two_streams": with_triton(_two_streams),
        **pytorch(eager),
        **third_parties(
            flashinfer=lambda: _two_calls("flashinfer.norm"),
            liger=_liger,
            sglang=lambda: library_function("sglang.kernels.ops.layernorm.norm", "fused_inplace_qknorm"),
            sgl_kernel=lambda: _two_calls("sgl_kernel"),
        ),
    },
    reference=reference,
)
@kg.axis("head_dim", [128, 256, 512, 1024], quick=[128])
@kg.axis("gqa", [4, 8], quick=[4])
@kg.axis("num_kv_heads", [1, 2, 4, 8], quick=[1])
@kg.axis("batch_size", kg.powers_of_two(1, 8192), quick=[16])
def qknorm(head_dim: int, gqa: int, num_kv_heads: int, batch_size: int, provider: str, device: str) -> kg.Case:
    q, k = (
        torch.empty(batch_size, heads, head_dim, dtype=torch.bfloat16, device=device).normal_(std=3)
        for heads in (gqa * num_kv_heads, num_kv_heads)
    )
    # Under any weights but ±1, repeated calls in place would drive most values to zero.
    weights = [torch.ones_like(q[0, 0]).copysign(x[0, 0]) for x in (q, k)]
    return kg.Case(
        args=(q, k, *weights),
        kwargs={"in_place": False} if provider == "liger" else {},  # it should not pay for copying back
        bytes_moved=2 * (q.nbytes + k.nbytes + weights[0].nbytes),
    )
