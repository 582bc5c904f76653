"""Providers that are right, wrong or dangerous, on any machine."""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import kernelgauge as kg


def double(x):
    return x * 2


def clobbers_its_input(x):
    return x.mul_(2)


def raises(x):
    raise ValueError("bad \0 shape \ud800")


def prints(x):
    print("a word from the provider")
    return x * 2


@kg.benchmark(
    providers={
        "clobbers": clobbers_its_input,
        "right": double,
        "slow": lambda x: (time.sleep(0.002), x * 2)[1],
        "wrong": lambda x: x * 2.01,
        "raises": raises,
        "exits": lambda x: sys.exit(3),
        "lacks a module": kg.Provider(build=lambda: pytest.importorskip("absent_library")),
        "skips": lambda x: kg.skip("not this shape"),
        "prints": prints,
        "gpu": kg.Provider(double, gpu_only=True),
        "unbuildable": kg.Provider(build=lambda: 1 / 0),
    },
    reference=lambda x: x.double() * 2,
)
def doubling():
    return kg.Case(args=(torch.randn(100),), bytes_moved=800, flops=100)


def grow(q, k):
    assert q.abs().max() < 1e6, "the data has drifted"
    assert k.data_ptr() - q.data_ptr() == 16, "the views have come apart"
    q.mul_(1000)


@kg.benchmark(providers={"right": grow, "idle": lambda q, k: None}, reference=grow)
def in_place():
    return kg.Case(args=torch.randn(5, 8).chunk(2, dim=1))


@kg.benchmark(providers={"same draws": torch.rand_like}, reference=torch.rand_like)
def draws():
    return kg.Case(args=(torch.zeros(10),))


@kg.benchmark(providers={"rows": lambda x: x.sum(1), "columns": lambda x: x.sum(0)})
def own_case(provider):
    return kg.Case(args=(torch.randn(3, 4),), flops={"rows": 9, "columns": 8}[provider])


@kg.benchmark(providers={"a": double, "b": double})
def skipped_case():
    kg.skip("too large")


@kg.benchmark(providers={"a": double, "b": double}, reference=lambda x: x[99])
def broken_reference():
    return kg.Case(args=(torch.zeros(1),))


def hangs(x):
    child = subprocess.Popen(["sleep", "600"])
    Path(os.environ["NOTES"], "child").write_text(str(child.pid))
    time.sleep(600)


def crashes_deep_down(x, depth=50):
    if depth:
        return crashes_deep_down(x, depth - 1)
    print("assertion in the launcher")
    return ctypes.string_at(0)


def crashes_later():
    calls = iter(range(100))
    return lambda x: ctypes.string_at(0) if next(calls) == 5 else x * 2


@kg.benchmark(
    providers={
        "before": double,
        "segfault": lambda x: ctypes.string_at(0),
        "deep": crashes_deep_down,
        "vanishes": lambda x: os._exit(7),
        "hangs": hangs,
        "greedy": lambda x: torch.empty(2**60, dtype=torch.uint8),
        "crashes while timed": kg.Provider(build=crashes_later),
        "after": double,
    },
    reference=double,
)
def dangerous():
    return kg.Case(args=(torch.randn(10),))


@kg.benchmark(providers={"a": double, "b": double})
def crashing_case():
    os.abort()


def settings():
    precision, deterministic = torch.get_float32_matmul_precision(), torch.are_deterministic_algorithms_enabled()
    x = torch.ones(1)
    return torch.is_grad_enabled(), x.dtype, x.device, precision, deterministic, torch.get_num_threads(), Path.cwd()


_at_import = settings()


@kg.benchmark(providers={"a": abs})
@kg.axis("turn", [1, 2, 3])
def meddling(turn):
    assert settings() == _at_import, settings()
    torch.set_grad_enabled(False)
    torch.set_default_dtype(torch.float64)
    torch.set_default_device("meta")
    setattr(torch.backends.cuda.matmul, *(("allow_tf32", True) if turn == 1 else ("fp32_precision", "tf32")))
    torch.use_deterministic_algorithms(True)
    torch.set_num_threads(torch.get_num_threads() + 1)
    os.chdir("/")
    return kg.Case(args=(1,))


_hoard = []


def hoards(x):
    _hoard.append(x)
    return x


def needs_room(x):
    if _hoard:
        raise MemoryError
    return x


@kg.benchmark(providers={"hoards": hoards, "needs room": needs_room})
def crowded():
    return kg.Case(args=(torch.randn(10),))


_graphs = []


def note_graph(graph, inputs):
    _graphs.append(all(isinstance(size, int) for tensor in inputs for size in getattr(tensor, "shape", [None])))
    return graph


_compiled = torch.compile(double, backend=note_graph) if os.environ.get("WITH_DYNAMO") else double


def stays_static(x):
    result = _compiled(x)
    assert _graphs == [True] * (len(x) - 1)
    return result


@kg.benchmark(providers={"compile": stays_static})
@kg.axis("size", [2, 3, 4])
def recompiled(size):
    return kg.Case(args=(torch.randn(size),))


def build_with_a_compiler(size):
    """Stands for a JIT compiler: a child process that works, and a cache on disk."""
    cached = Path(os.environ["NOTES"], f"kernel-{size}")
    if not cached.exists():
        subprocess.run([sys.executable, "-c", "import time; sum(range(2_000_000))"], check=True)
        cached.write_text(str(os.getpid()))

    def call(x):
        with Path(os.environ["NOTES"], "calls").open("a") as calls:
            print(os.getpid(), file=calls)
        return x

    return call


@kg.benchmark(providers={"jit": kg.Provider(build=build_with_a_compiler)})
@kg.axis("size", range(1, 13))
def compiled(size):
    return kg.Case(args=(torch.randn(size),))
