"""Captures calls in a CUDA graph, and leaves the process fit for the next capture when that fails."""

from __future__ import annotations

import gc
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import torch

from kernelgauge_runners.timers import cuda_driver


class NotCapturableError(Exception):
    """A graph cannot hold all of the call's work."""


def timing_stream() -> torch.cuda.Stream:
    """The stream on which to make inputs, call and time."""
    return _timing_stream(torch.cuda.current_device())


@contextmanager
def capture_graph(*, own_pool: bool, after: torch.cuda.CUDAGraph | None = None) -> Iterator[torch.cuda.CUDAGraph]:
    """Capture on the current stream, without the cost of `torch.cuda.graph`, which always empties torch's cache.

    A graph that is always replayed `after` another shares that one's pool.
    """
    if after:
        pool = after.pool()
    elif own_pool:
        _release_old_pools()
        pool = None
    else:
        pool = _shared_pool_owner(torch.cuda.current_device()).pool()
    stream = torch.cuda.current_stream().cuda_stream
    graph = torch.cuda.CUDAGraph()
    # The collector could destroy an older graph, which is not allowed during a capture.
    with gc_paused(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The CUDA Graph is empty")
        graph.capture_begin(pool, capture_error_mode="thread_local")
        try:
            yield graph
            graph.capture_end()
        except Exception as error:
            _abort_capture(graph, stream)
            if isinstance(error, torch.cuda.OutOfMemoryError):
                raise
            raise NotCapturableError(str(error).partition("\n")[0]) from error


def _release_old_pools() -> None:
    # Torch keeps the pools of graphs that are gone, and cannot release them when it runs short during a capture.
    free, total = torch.cuda.mem_get_info()
    if free < total // 2:
        torch.cuda.empty_cache()


def _abort_capture(graph: torch.cuda.CUDAGraph, stream: int) -> None:
    # Torch takes its allocator and random generators out of capture mode only when a capture ends well.
    with suppress(cuda_driver.DriverError):
        cuda_driver.restart_capture(stream)
    with suppress(RuntimeError):
        graph.capture_end()
    with suppress(RuntimeError):
        torch.zeros(1, device="cuda")  # collects the error that a refused launch left behind


@cache
def _timing_stream(index: int) -> torch.cuda.Stream:
    # While a blocking stream captures, a launch on the default stream is an error. Beside one of torch's own
    # streams it would run at once and be missing from the graph.
    torch.zeros(1, device=f"cuda:{index}")  # makes the context current
    if torch.version.hip:
        return torch.cuda.Stream(index)
    return torch.cuda.ExternalStream(cuda_driver.create_blocking_stream(), index)


@cache
def _shared_pool_owner(index: int) -> torch.cuda.CUDAGraph:
    """A graph that keeps one memory pool alive for others, which saves each a cudaMalloc and a cudaFree."""
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(capture_error_mode="thread_local")
    torch.zeros(1, device=f"cuda:{index}")
    graph.capture_end()
    return graph


@contextmanager
def gc_paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
