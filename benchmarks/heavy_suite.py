"""The suite of steadiness.py: kernels that draw the card's full power, and weights that are passed in several ways."""

from functools import partial

import torch
import torch.nn.functional as F  # noqa: N812
import triton
import triton.language as tl
from torch.nn.attention import SDPBackend, sdpa_kernel

import kernelgauge as kg

BF = torch.bfloat16


@triton.jit
def mm(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    pid, across = tl.program_id(0), tl.cdiv(N, BN)
    first = pid // (8 * across) * 8
    height = min(tl.cdiv(M, BM) - first, 8)
    rows = (first + pid % (8 * across) % height) * BM + tl.arange(0, BM)
    cols = pid % (8 * across) // height * BN + tl.arange(0, BN)
    ks, acc = tl.arange(0, BK), tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        acc = tl.dot(
            tl.load(a + (rows % M)[:, None] * K + k + ks[None, :]),
            tl.load(b + cols[None, :] * K + k + ks[:, None]),
            acc,
        )
    tl.store(c + rows[:, None] * N + cols[None, :], acc.to(tl.bfloat16), mask=rows[:, None] < M)


tuned = triton.autotune(
    [
        triton.Config({"BM": m, "BN": n, "BK": 64}, num_warps=w, num_stages=s)
        for m, n, w, s in [
            (128, 256, 8, 3),
            (256, 128, 8, 3),
            (128, 256, 8, 4),
            (128, 128, 4, 4),
            (64, 128, 4, 4),
            (64, 64, 4, 5),
        ]
    ],
    key=["M", "N", "K"],
)(mm)


def launch(kernel, **config):
    def call(a, w):
        (M, K), N = a.shape, w.shape[0]
        c = a.new_empty(M, N)
        kernel[lambda t: (triton.cdiv(M, t["BM"]) * triton.cdiv(N, t["BN"]),)](a, w, c, M, N, K, **config)
        return c

    return call


SHAPES = [
    (16, 4096, 4096),
    (512, 4096, 4096),
    (2048, 4096, 4096),
    (4096, 4096, 4096),
    (8192, 8192, 8192),
    (16384, 14336, 4096),
]


@kg.benchmark(
    providers={
        "cublas": F.linear,
        "triton": launch(mm, BM=128, BN=256, BK=64, num_warps=8, num_stages=3),
        "autotuned": launch(tuned),
    },
    reference=lambda a, w: F.linear(a.float(), w.float()),
)
@kg.axis("m, n, k", SHAPES)
def gemm(m, n, k, device):
    return kg.Case(
        args=(torch.randn(m, k, dtype=BF, device=device), torch.randn(n, k, dtype=BF, device=device) / k**0.5),
        flops=2 * m * n * k,
    )


@kg.benchmark(providers={"cublas": lambda a, w, s: torch._scaled_mm(a, w.t(), s, s, out_dtype=BF)})
@kg.axis("m, n, k", SHAPES[1:5])
def fp8_gemm(m, n, k, device):
    a, w = (torch.randn(rows, k, device=device).to(torch.float8_e4m3fn) for rows in (m, n))
    return kg.Case(args=(a, w, torch.ones((), device=device)), flops=2 * m * n * k)


def attend(backend, backward=False):
    def call(q, k, v):
        with sdpa_kernel(backend):
            out = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return torch.autograd.grad(out, (q, k, v), out.detach()) if backward else out

    return call


BACKENDS = {"flash": SDPBackend.FLASH_ATTENTION, "cudnn": SDPBackend.CUDNN_ATTENTION}


@kg.benchmark(providers={name: attend(b) for name, b in BACKENDS.items()})
@kg.axis("seq", [512, 2048, 8192, 16384])
def attention(seq, device):
    return kg.Case(
        args=tuple(torch.randn(2, 32, seq, 128, dtype=BF, device=device) for _ in range(3)),
        flops=2 * 2 * 32 * seq * seq * 128,
    )


@kg.benchmark(providers={name: attend(b, True) for name, b in BACKENDS.items()})
@kg.axis("seq", [512, 2048, 8192])
def attention_training(seq, device):
    return kg.Case(
        args=tuple(torch.randn(2, 32, seq, 128, dtype=BF, device=device, requires_grad=True) for _ in range(3))
    )


@kg.benchmark(providers={"cublas": lambda a, w: torch._int_mm(a, w.t())})
@kg.axis("size", [4096, 8192])
def int8_gemm(size, device):
    return kg.Case(
        args=tuple(torch.randint(-127, 128, (size, size), dtype=torch.int8, device=device) for _ in range(2))
    )


@kg.benchmark(
    providers={
        "grouped": lambda x, w, ends: torch._grouped_mm(x.flatten(0, 1), w.mT, ends),
        "cublas": lambda x, w, ends: x @ w.mT,
    }
)
@kg.axis("tokens", [128, 1024])
def grouped_gemm(tokens, device):
    x, w = (torch.randn(16, rows, 4096, dtype=BF, device=device) for rows in (tokens, 2048))
    return kg.Case(args=(x, w, tokens * torch.arange(1, 17, dtype=torch.int32, device=device)))


@kg.benchmark(providers={"cudnn": lambda layer, x: layer(x)})
@kg.axis("passes", ["forward", "backward"])
@kg.axis("channels, side", [(64, 112), (256, 56)])
def convolution(passes, channels, side, device):
    layer = torch.nn.Conv2d(channels, channels, 3, padding=1, bias=False, dtype=BF, device=device)
    x = torch.randn(64, side, side, channels, dtype=BF, device=device).permute(0, 3, 1, 2)
    return kg.Case(args=(layer.to(memory_format=torch.channels_last), x.requires_grad_()), passes=passes)


@kg.benchmark(providers={"cublas": lambda block, x: block(x)})
@kg.axis("tokens", [4096, 32768])
def mlp_training(tokens, device):
    """The larger one runs for longer than the card can hold its clock."""
    up, down = (torch.nn.Linear(*sizes, dtype=BF, device=device) for sizes in [(4096, 14336), (14336, 4096)])
    x = torch.randn(tokens, 4096, dtype=BF, device=device, requires_grad=True)
    return kg.Case(args=(torch.nn.Sequential(up, torch.nn.SiLU(), down), x), passes="forward+backward")


@kg.benchmark(providers={"cublas": lambda x, w: F.linear(x, w) if torch.is_tensor(w) else w(x)})
@kg.axis("weights", ["tensor", "module", "partial", "closure"])
@kg.axis("n", [1024, 2048, 4096])
def decode_linear(weights, n, device):
    """One kernel on the same data: only the way the weights are passed differs."""
    layer = torch.nn.Linear(4096, n, bias=False, dtype=BF, device=device).requires_grad_(False)
    w = layer.weight.data
    ways = {"tensor": w, "module": layer, "partial": partial(F.linear, weight=w), "closure": lambda x: F.linear(x, w)}
    return kg.Case(args=(torch.randn(1, 4096, dtype=BF, device=device), ways[weights]), bytes_moved=2 * 4096 * n)
