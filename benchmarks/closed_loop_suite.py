"""The suite that closed_loop.py commits to its scratch repository.

On a CPU the kernel is a stand-in that advances a clock of its own, so that a loaded machine cannot change the result.
"""

import time

import torch
import tuning

import kernelgauge as kg

if tuning.ON_GPU:
    import ab_suite


def build_triton():
    return lambda x: ab_suite.double(x, tuning.redone(rows=len(x)))


def build_stand_in():
    nanoseconds = 0
    time.perf_counter_ns = lambda: nanoseconds

    def double(x):
        nonlocal nanoseconds
        nanoseconds += round(x.numel() * (1 + tuning.redone(rows=len(x))))
        return x * 2

    return double


@kg.benchmark(providers={"own": kg.Provider(build=build_triton if tuning.ON_GPU else build_stand_in)})
@kg.axis("width", [6144, 8192] if tuning.ON_GPU else [3, 4])
@kg.axis("rows", [4096, 5120, 6144, 7168])
def double(rows, width, device):
    x = torch.randn(rows, width, dtype=torch.bfloat16, device=device)
    return kg.Case(args=(x,), bytes_moved=2 * x.nbytes)
