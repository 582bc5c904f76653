"""One benchmark for each planted slowdown. `planted.h` beside it says whether they are in, and `planted.so` is built
from `planted.cu`. A benchmark's `cause` is the right first finding."""

import ctypes
from pathlib import Path

import torch
import triton
import triton.language as tl
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from triton.language.extra import libdevice

import kernelgauge as kg

HERE = Path(__file__).parent
PLANTED = int((HERE / "planted.h").read_text().split()[-1])
BF16 = torch.bfloat16


@triton.jit
def rms_norm_kernel(x, w, y, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x + at).to(tl.float32)
    scaled = row * tl.rsqrt(tl.sum(row * row) / WIDTH + 1e-6)
    tl.store(y + at, scaled * tl.load(w + tl.arange(0, WIDTH)))


@triton.jit(do_not_specialize=["n"] if PLANTED else [])
def add_kernel(x, y, out, n):
    at = tl.program_id(0) * 2048 + tl.arange(0, 2048)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@triton.jit
def matmul_kernel(a, b, c, N: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, MODE: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    ks, total = tl.arange(0, BK), tl.zeros((BM, BN), tl.float32)
    for k in range(0, N, BK):
        left, right = tl.load(a + rows[:, None] * N + k + ks[None, :]), tl.load(b + columns * N + k + ks[:, None])
        total = tl.dot(left, right, total, input_precision=MODE)
    tl.store(c + rows[:, None] * N + columns[None, :], total)


@triton.jit
def series_kernel(x, y, PRECISE: tl.constexpr):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    value = tl.load(x + at)
    for _ in tl.static_range(8):
        value = libdevice.log(value * value + 1) if PRECISE else libdevice.fast_logf(value * value + 1)
    tl.store(y + at, value)


@triton.jit
def gather_kernel(x, y, stride):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(y + at, tl.load(x + at * stride % (1 << 24)))


TILES = [(64, 32), *([] if PLANTED else [(128, 128)]), (32, 32)]
tuned_kernel = triton.autotune([triton.Config({"BM": m, "BN": n, "BK": 64}) for m, n in TILES], ["N"])(matmul_kernel)


def rms_norm(x, w, warps=16):
    y = torch.empty_like(x)
    rms_norm_kernel[(len(x),)](x, w, y, x.shape[1], num_warps=warps)
    return y


def add(x, y):
    add_kernel[(x.numel() // 2048,)](x, y, out := torch.empty_like(x), x.numel())
    return out


def matmul(a, b, kernel=matmul_kernel, mode="tf32", **config):
    c, n = torch.empty_like(a), len(a)
    kernel[lambda tile: (n // tile["BM"], n // tile["BN"])](a, b, c, n, MODE=mode, **config)
    return c


def attention(q, k, v):
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION if PLANTED else SDPBackend.CUDNN_ATTENTION):
        return functional.scaled_dot_product_attention(q, k, v)


def elementwise(kernel, *constants):
    def call(x):
        kernel[(x.numel() // 1024,)](x, y := torch.empty_like(x), *constants)
        return y

    return call


def in_cuda(name):
    def call(x, y):
        sms = torch.cuda.get_device_properties().multi_processor_count
        x_at, y_at, stream = map(ctypes.c_void_p, (x.data_ptr(), y.data_ptr(), torch.cuda.current_stream().cuda_stream))
        ctypes.CDLL(str(HERE / "planted.so"))[name](x_at, y_at, x.numel(), sms, stream)

    return call


def with_a_decoy(x, w, a, b):
    """The small kernel starts to spill, and it is the large one that costs the time."""
    return rms_norm(x, w, 4 if PLANTED else 16), matmul(a, b, **BIG, num_stages=1 if PLANTED else 3)


def plant(name, cause, function, *shapes, dtype=torch.float32):
    @kg.benchmark(name=name, providers={"ours": function})
    @kg.axis("cause", [cause])
    def case(cause, device):
        return kg.Case(args=tuple(torch.randn(shape, dtype=dtype, device=device) / 4 for shape in shapes))

    globals()[name] = case


BIG, SMALL = {"BM": 128, "BN": 128, "BK": 64, "num_warps": 8}, {"BM": 64, "BN": 64, "BK": 32}
SQUARES, ROWS, FLAT = [(2048, 2048)] * 2, [(1024, 32768), 32768], 2**24

plant("triton_spills", "spills", lambda x, w: rms_norm(x, w, 4 if PLANTED else 16), *ROWS, dtype=BF16)
plant("triton_vectorisation", "vectorisation", add, FLAT, FLAT, dtype=BF16)
plant("triton_ieee", "tensor cores", lambda a, b: matmul(a, b, mode="ieee" if PLANTED else "tf32", **SMALL), *SQUARES)
plant("triton_stages", "pipelining", lambda a, b: matmul(a, b, **BIG, num_stages=4 - 3 * PLANTED), *SQUARES, dtype=BF16)
plant("triton_cast", "extra kernel", lambda x, w: rms_norm(x.float() if PLANTED else x, w), *ROWS, dtype=BF16)
plant("triton_autotuner", "autotuner", lambda a, b: matmul(a, b, tuned_kernel), *SQUARES, dtype=BF16)
plant("attention_backend", "other kernel", attention, *[(2, 16, 2048, 128)] * 3, dtype=BF16)
for kind in ("occupancy", "waves", "uncoalesced", "bank conflicts", "precise function"):
    plant(f"cuda_{kind.replace(' ', '_')}", kind, in_cuda(kind.replace(" ", "_")), FLAT, FLAT)

# The same causes in other forms, and further ones.
for kind in ("vectorisation", "spills", "double precision", "atomics", "idle SMs"):
    plant(f"more_cuda_{(word := kind.lower().replace(' ', '_'))}", kind, in_cuda(word), FLAT, FLAT)
plant("more_triton_log", "precise function", elementwise(series_kernel, PLANTED), FLAT)
plant("more_triton_stride", "uncoalesced", elementwise(gather_kernel, 32 if PLANTED else 1), FLAT)
plant("more_triton_traffic", "memory traffic", elementwise(gather_kernel, 32 if PLANTED else 3), FLAT)
plant("more_stages", "pipelining", lambda a, b: matmul(a, b, **BIG, num_stages=4 - 2 * PLANTED), *SQUARES, dtype=BF16)
plant("more_copy", "extra kernel", lambda a, b: a @ (b.T.contiguous() if PLANTED else b.T), *SQUARES, dtype=BF16)
plant("more_cublas", "other kernel", lambda a, b: a[:, PLANTED:] @ b[PLANTED:], *SQUARES, dtype=BF16)
plant("more_decoy", "pipelining", with_a_decoy, (1, 32768), 32768, *[(4096, 4096)] * 2, dtype=BF16)

# Nothing changes in these.
plant("same_cublas", "", functional.linear, *SQUARES, dtype=BF16)
plant("same_cudnn", "", functional.conv2d, (32, 128, 56, 56), (128, 128, 3, 3), dtype=BF16)
plant("same_eager", "", lambda x: functional.gelu(x).softmax(-1).sum(0), (2048, 2048))
plant("same_cutlass", "", lambda a, b: torch._grouped_mm(a, b.mT), *[(4, 1024, 1024)] * 2, dtype=BF16)
plant("same_triton", "", rms_norm, *ROWS, dtype=BF16)
