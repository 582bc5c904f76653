"""Each kernel beside PyTorch's own."""

from importlib import import_module

import torch
from torch.nn import functional

import kernelgauge as kg

TOKENS = kg.axis("tokens", [1, 16, 64, 256, 1024, 4096], quick=[1, 16, 64, 256])
HIDDEN = kg.axis("hidden", [1024, 4096, 5120, 8192], quick=[4096])


def beside(name, eager):
    """The kernel is imported late, so that a host without Triton can load the suite."""
    kernel = kg.Provider(
        build=lambda: getattr(import_module(f"rowops.{name}"), name), gpu_only=True, requires=["triton"]
    )
    return kg.benchmark(
        providers={"triton": kernel, "torch": eager}, reference=lambda *args: eager(*(arg.float() for arg in args))
    )


def randn(*shape, device):
    return torch.randn(*shape, dtype=torch.bfloat16, device=device)


def eager_swiglu(x):
    gate, up = x.chunk(2, -1)
    return functional.silu(gate) * up


@beside("swiglu", eager_swiglu)
@HIDDEN
@TOKENS
def swiglu(tokens, hidden, device):
    x = randn(tokens, 2 * hidden, device=device)
    return kg.Case(args=(x,), bytes_moved=3 * x.nbytes // 2)


@beside("rms_norm", lambda x, weight: functional.rms_norm(x, weight.shape, weight, 1e-6))
@HIDDEN
@TOKENS
def rms_norm(tokens, hidden, device):
    x, weight = randn(tokens, hidden, device=device), randn(hidden, device=device)
    return kg.Case(args=(x, weight), bytes_moved=2 * x.nbytes + weight.nbytes)


@beside("softmax", lambda x: torch.softmax(x, -1))
@HIDDEN
@TOKENS
def softmax(tokens, hidden, device):
    x = randn(tokens, hidden, device=device)
    return kg.Case(args=(x,), bytes_moved=2 * x.nbytes)
