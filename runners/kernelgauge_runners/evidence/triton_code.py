"""Finds the machine code of the Triton kernels that this process has loaded, on any driver."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from kernelgauge_runners.evidence.machine_code import MachineCode, code_in_file
from kernelgauge_runners.timers import cuda_driver
from kernelgauge_runners.timers.cuda_driver import Launch

_codes: dict[tuple[int | None, str], MachineCode | None] = {}


def watch_kernel_loads() -> None:
    """Note each kernel that is loaded from here on. Triton has a hook only from 3.5 on, so its method is wrapped."""
    kernel_type = _kernel_type()
    if (load := getattr(kernel_type, "_init_handles", None)) is None:
        return

    def load_and_remember(kernel: Any) -> None:
        if kernel.module is None:  # as in Triton's own, so that a launch costs no more
            load(kernel)
            _codes[kernel.function, kernel.name] = code_in_file(kernel.kernel, kernel.name)

    kernel_type._init_handles = load_and_remember


def code_of(launch: Launch) -> MachineCode | None:
    return _codes.get((launch.function, launch.name))


def identify(launches: Sequence[Launch], call: Callable[[], object]) -> list[Launch]:
    """Add each Triton launch's function, by making one more call. The profiler knows kernels only by name."""
    kernels: dict[str, list[Any]] = defaultdict(list)
    kernel_type = _kernel_type()
    if describe := getattr(kernel_type, "launch_metadata", None):

        def note(kernel: Any, *args: Any, **kwargs: Any) -> Any:
            kernels[kernel.name].append(kernel)
            return describe(kernel, *args, **kwargs)

        kernel_type.launch_metadata = note
        try:
            call()
        finally:
            kernel_type.launch_metadata = describe
    identified = list(launches)
    for index, launch in enumerate(launches):
        if kernels[launch.name]:
            function = kernels[launch.name].pop(0).function
            identified[index] = replace(launch, function=function)
            with suppress(cuda_driver.DriverError):  # on ROCm
                identified[index] = cuda_driver.with_function(launch, function)
    return identified


def _kernel_type() -> Any:
    try:
        from triton.compiler import CompiledKernel
    except ImportError:
        return None
    return CompiledKernel
