"""Compiles for Hopper or another target, with no GPU, whatever a call would launch."""

import importlib
from contextlib import ExitStack, nullcontext
from types import SimpleNamespace
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from kernelgauge_kernels import launch as launching

HOPPER, AMPERE, MI300 = GPUTarget("cuda", 90, 32), GPUTarget("cuda", 80, 32), GPUTarget("hip", "gfx942", 64)
_OPERATIONS = ["activation", "ep_moe", "penalties", "qknorm", "relu2", "rope"]


def compile_launches(function, *args, target=HOPPER, **kwargs):
    kernels = []

    class Compiling:
        def __init__(self, kernel):
            self.kernel = kernel

        def __getitem__(self, grid):
            return lambda *args, **options: kernels.append(self.kernel.warmup(*args, grid=grid, **options))

    def launch(kernel, programs, device, *args, **options):
        launching.launch(Compiling(kernel), programs, torch.device("cuda", 0), *args, **options)

    with _pretending(target) as stack:
        for operation in _OPERATIONS:
            module = importlib.import_module(f"kernelgauge_kernels.{operation}.kernel")
            stack.enter_context(mock.patch.object(module, "launch", launch))
        function(*args, **kwargs)
    return kernels


def _pretending(target):
    driver = SimpleNamespace(
        get_current_device=lambda: target.arch, get_current_stream=lambda device: 0, get_current_target=lambda: target
    )
    is_amd = target.backend == "hip"
    capability = (9, 4) if is_amd else divmod(target.arch, 10)
    # Before 3.4 the active driver is a proxy in a plain attribute.
    active = "_active" if hasattr(triton.runtime.driver, "_active") else "active"
    stack = ExitStack()
    for patch in (
        mock.patch.object(triton.runtime.driver, active, driver),
        mock.patch.object(torch.version, "hip", "6.4" if is_amd else None),
        mock.patch.object(torch.cuda, "device", nullcontext),
        mock.patch.object(torch.cuda, "get_device_capability", return_value=capability),
        mock.patch.object(launching, "_supports_pdl", launching._supports_pdl.__wrapped__),
    ):
        stack.enter_context(patch)
    return stack
