"""A timing loop of its own, and the one call that reports it. It needs no GPU."""

import timeit

import numpy as np

import kernelgauge as kg

for size in (2**12, 2**16):
    x = np.ones(size, dtype=np.float32)
    seconds = [total / 10 for total in timeit.repeat(lambda x=x: x * 2, number=10, repeat=15)]
    kg.record("scale-on-host", samples=seconds, unit="s", params={"size": size}, provider="numpy", timer="timeit")
