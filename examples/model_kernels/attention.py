"""Causal attention, forward and backward, by two of torch's backends: `kernelgauge run attention.py`."""

from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import kernelgauge as kg

HEADS, HEAD_DIM = 16, 128
PRODUCTS = {"forward": 2, "backward": 5}


def attend(backend, q, k, v):
    with sdpa_kernel(backend):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


@kg.benchmark(
    providers={
        "flash": partial(attend, SDPBackend.FLASH_ATTENTION),
        "cudnn": kg.Provider(partial(attend, SDPBackend.CUDNN_ATTENTION), gpu_only=True),
    },
    reference=lambda q, k, v: attend(SDPBackend.MATH, q.float(), k.float(), v.float()),
)
@kg.axis("passes", ["forward", "backward"])
@kg.axis("tokens", [1024, 4096], quick=[64])
def attention(passes: str, tokens: int, device: str) -> kg.Case:
    shape, trains = (1, HEADS, tokens, HEAD_DIM), passes != "forward"
    q, k, v = (torch.randn(shape, dtype=torch.bfloat16, device=device, requires_grad=trains) for _ in range(3))
    # The first tokens attend to few others, so their values and errors are far above the mean that sets the default.
    return kg.Case(args=(q, k, v), passes=passes, flops=PRODUCTS[passes] * HEADS * tokens**2 * HEAD_DIM, atol=0.05)
