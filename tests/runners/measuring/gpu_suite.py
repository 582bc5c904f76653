"""Providers that are awkward or dangerous on a real GPU."""

import subprocess
import sys
import time

import torch
import triton
import triton.language as tl

import kernelgauge as kg

CYCLES = 200_000  # about 100 µs


@triton.jit
def _scale(x, out, FACTOR: tl.constexpr):
    offsets = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + offsets, tl.load(x + offsets) * FACTOR)


@triton.jit
def _store_far_away(x, distance):
    tl.store(x + distance, 1.0)


@triton.jit
def _wait_for_ever(flag):
    while tl.load(flag, volatile=True) == 0:
        pass


def triton_double(x):
    out = torch.empty_like(x)
    _scale[(x.numel() // 1024,)](x, out, 2)
    return out


def double(x):
    return x * 2


def synchronises(x):
    out = triton_double(x)
    torch.cuda.synchronize()
    return out


def on_default_stream(x):
    out = torch.empty_like(x)
    with torch.cuda.stream(torch.cuda.default_stream()):
        torch.mul(x, 2, out=out)
    return out


def on_side_stream(joined):
    side = torch.cuda.Stream()

    def call(x):
        out, main = torch.empty_like(x), torch.cuda.current_stream()
        torch.zeros(1, device="cuda")  # so that the graph is not empty
        if joined or not torch.cuda.is_current_stream_capturing():
            side.wait_stream(main)
        with torch.cuda.stream(side):
            torch.cuda._sleep(CYCLES)
            torch.mul(x, 2, out=out)
        if joined:
            main.wait_stream(side)
        return out

    return call


@kg.benchmark(
    providers={
        "triton": triton_double,
        "reads a value": lambda x: x * (2 + 0 * x[0].item()),
        "synchronises": synchronises,
        "default stream": on_default_stream,
        "side stream": kg.Provider(build=lambda: on_side_stream(joined=True)),
        "escapes": kg.Provider(build=lambda: on_side_stream(joined=False)),
        "main stream": lambda x: (torch.cuda._sleep(CYCLES), x * 2)[1],
        "slow host": lambda x: (time.sleep(0.0005), x * 2)[1],
        "three launches": lambda x: (x + x).neg().neg(),
        "wrong": lambda x: x * 3,
        "torch": double,
    },
    reference=lambda x: x.double() * 2,
)
def doubling():
    return kg.Case(args=(torch.randn(2**18, device="cuda"),), bytes_moved=2**21)


def grow(x):
    torch._assert_async(x.abs().max() < 100)
    return x.mul_(1000)


def pads(x):
    out = torch.empty_like(x)
    out[:10] = 1
    return out


@kg.benchmark(providers={"in place": grow, "random": torch.rand_like, "pads": pads, "idle": lambda x: x})
def unchecked():
    return kg.Case(args=(torch.randn(4096, device="cuda"),))


@kg.benchmark(
    providers={
        "before": double,
        "illegal access": lambda x: _store_far_away[(1,)](x, 2**44),
        "hangs": lambda x: _wait_for_ever[(1,)](torch.zeros(1, dtype=torch.int32, device="cuda")),
        "greedy": lambda x: x.new_empty(2**42),
        "after": double,
    }
)
def dangerous():
    return kg.Case(args=(torch.randn(4096, device="cuda"),))


@kg.benchmark(providers={"torch": double})
@kg.axis("size", [1024, 2048])
def plain(size):
    return kg.Case(args=(torch.randn(size, device="cuda"),))


VISITOR = """
import ctypes
driver = ctypes.CDLL("libcuda.so.1")
assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0) == 0
"""


@kg.benchmark(providers={"tiny": double, "forked": kg.Provider(build=lambda: on_side_stream(joined=True))})
@kg.axis("turn", range(20))
def tiny_then_forked(turn):
    if turn == 10:
        subprocess.run([sys.executable, "-c", VISITOR], check=True)
    return kg.Case(args=(torch.ones(1024, device="cuda"),))
