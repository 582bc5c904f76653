"""Compiles for Hopper, with no GPU, whatever a call would launch."""

import importlib
from contextlib import ExitStack
from types import SimpleNamespace
from unittest import mock

import triton
from triton.backends.compiler import GPUTarget

_OPERATIONS = ["activation", "ep_moe", "penalties", "qknorm", "relu2", "rope"]
_DRIVER = SimpleNamespace(
    get_current_device=lambda: "sm_90",
    get_current_stream=lambda device: 0,
    get_current_target=lambda: GPUTarget("cuda", 90, 32),
)


def compile_launches(function, *args, **kwargs):
    kernels = []

    def launch(kernel, programs, device, *args, pdl=True, **options):
        kernels.append(kernel.warmup(*args, grid=(programs,), PDL=pdl, launch_pdl=pdl, **options))

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(triton.runtime.driver, "_active", _DRIVER))
        for operation in _OPERATIONS:
            module = importlib.import_module(f"kernelgauge_kernels.{operation}.kernel")
            stack.enter_context(mock.patch.object(module, "launch", launch))
        function(*args, **kwargs)
    return kernels
