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

Settings = tuple[Any, ...]
_Setting = tuple[Callable[[], Any], Callable[[Any], object]]  # how to read it, and how to set it


def _flags(owner: object, *names: str) -> list[_Setting]:
    return [(partial(getattr, owner, name), partial(setattr, owner, name)) for name in names]


_cuda, _cudnn = torch.backends.cuda, torch.backends.cudnn

# What benchmarks commonly set for the whole process.
_SETTINGS: tuple[_Setting, ...] = (
    (torch.is_grad_enabled, torch.set_grad_enabled),
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
    (torch.get_num_threads, torch.set_num_threads),
    (os.getcwd, os.chdir),
    (_cuda.flash_sdp_enabled, _cuda.enable_flash_sdp),
    (_cuda.mem_efficient_sdp_enabled, _cuda.enable_mem_efficient_sdp),
    (_cuda.cudnn_sdp_enabled, _cuda.enable_cudnn_sdp),
    (_cuda.math_sdp_enabled, _cuda.enable_math_sdp),
    (_cuda.preferred_blas_library, _cuda.preferred_blas_library),
    *_flags(_cuda.matmul, "allow_fp16_reduced_precision_reduction", "allow_bf16_reduced_precision_reduction"),
    *_flags(_cuda.matmul, "allow_fp16_accumulation"),
    *_flags(_cudnn, "enabled", "benchmark", "deterministic", "allow_tf32"),
    # Torch's newer names for TF32 come last, since setting the older ones changes them.
    *_flags(torch.backends, "fp32_precision"),
    *_flags(_cuda.matmul, "fp32_precision"),
    *_flags(getattr(_cudnn, "conv", None), "fp32_precision"),
)


def read_settings() -> Settings:
    """Torch's global settings and the working directory."""
    device = torch.empty(0).device  # in torch 2.6, get_default_device raises once the default was set to None
    return device, *[_try(read) for read, _ in _SETTINGS]


def apply_settings(settings: Settings) -> None:
    device, *values = settings
    torch.set_default_device(None if device.type == "cpu" else device)  # naming even the CPU slows every torch call
    for (read, write), value in zip(_SETTINGS, values, strict=True):
        if value is not None and _try(read) != value:
            write(value)


@contextmanager
def restoring_settings() -> Iterator[None]:
    before = read_settings()
    try:
        yield
    finally:
        apply_settings(before)


def _try(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except (AttributeError, RuntimeError, OSError):  # in an older torch, after its newer API, or in a removed folder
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
