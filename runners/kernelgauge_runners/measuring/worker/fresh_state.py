"""Makes a case independent of the cases that ran before it, so that filters and shards change no result."""

from __future__ import annotations

import os
import random
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

from kernelgauge.document.cells import Cell
from kernelgauge_runners.timers.autotuning import clear_autotuned_configs
from kernelgauge_runners.timers.capture import timing_stream

# What benchmarks commonly set for the whole process: how to read each, and how to set it.
_SETTINGS: tuple[tuple[Callable[[], Any], Callable[[Any], object]], ...] = (
    (torch.is_grad_enabled, torch.set_grad_enabled),
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
    (torch.get_num_threads, torch.set_num_threads),
    (os.getcwd, os.chdir),
    *(
        (partial(getattr, torch.backends.cudnn, name), partial(setattr, torch.backends.cudnn, name))
        for name in ("benchmark", "deterministic", "allow_tf32")
    ),
)


@contextmanager
def restoring_settings() -> Iterator[None]:
    """Undo what the block does to torch's global settings and to the working directory."""
    device = torch.empty(0).device  # in torch 2.6, get_default_device raises once the default was set to None
    before = [_try(read) for read, _ in _SETTINGS]
    try:
        yield
    finally:
        # Naming any device, even the CPU, slows every torch call.
        torch.set_default_device(None if device.type == "cpu" else device)
        for (read, write), value in zip(_SETTINGS, before, strict=True):
            if value is not None and _try(read) != value:
                write(value)


def _try(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except (RuntimeError, OSError):  # a precision set by torch's newer API, or a folder that was removed
        return None


def begin_case(device: str) -> None:
    if device == "cuda":
        torch.cuda.set_stream(timing_stream())
    clear_autotuned_configs()
    # Dynamo compiles a second shape as dynamic, and after eight it silently stops compiling.
    dynamo = sys.modules.get("torch._dynamo.utils")
    if dynamo and dynamo.counters["stats"].pop("unique_graphs", 0):
        torch.compiler.reset()


def seed(cell: Cell, device: str) -> None:
    """Seed the random generators, alike for all providers of a case and in every run."""
    number = zlib.crc32(f"{cell.benchmark}{cell.params_key}".encode())
    random.seed(number)
    np.random.seed(number)
    # torch.manual_seed also visits every other kind of device, slowly.
    torch.default_generator.manual_seed(number)
    if device == "cuda":
        torch.cuda.manual_seed(number)
