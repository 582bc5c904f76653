"""Finds the machine code of the Triton kernels that this process has loaded."""

from __future__ import annotations

import hashlib
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from kernelgauge_runners.timers import cuda_driver
from kernelgauge_runners.timers.cuda_driver import Launch

# Paths and line numbers are in the debug sections. Bank 3 and its like hold the constants that instructions read.
_CODE_SECTIONS = (b".text", b".nv.constant2", b".nv.constant3")

_hashes: dict[tuple[int | None, str], str | None] = {}


def watch_kernel_loads() -> None:
    """Hash each kernel that is loaded from here on. Triton has a hook only from 3.5 on, so its method is wrapped."""
    kernel_type = _kernel_type()
    if (load := getattr(kernel_type, "_init_handles", None)) is None:
        return

    def load_and_remember(kernel: Any) -> None:
        if kernel.module is None:  # as in Triton's own, so that a launch costs no more
            load(kernel)
            _hashes[kernel.function, kernel.name] = hash_machine_code(kernel.kernel)

    kernel_type._init_handles = load_and_remember


def code_hash(launch: Launch) -> str | None:
    return _hashes.get((launch.function, launch.name))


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


def hash_machine_code(elf: bytes) -> str | None:
    """Hash the code sections of an ELF file. Return None for any other format."""
    try:
        code = [content for name, content in _sections(elf) if name.startswith(_CODE_SECTIONS)]
    except (struct.error, LookupError, ValueError, TypeError):
        return None
    return hashlib.sha256(b"".join(code)).hexdigest()[:16]


def _sections(elf: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the name and content of each section of a 64-bit little-endian ELF file."""
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    entry_size, count, names_index = struct.unpack_from("<3H", elf, 0x3A)
    headers = [struct.unpack_from("<I20xQQ", elf, table + index * entry_size) for index in range(count)]
    names = headers[names_index][1]
    for name, offset, size in headers:
        yield elf[names + name : elf.index(0, names + name)], elf[offset : offset + size]


def _kernel_type() -> Any:
    try:
        from triton.compiler import CompiledKernel
    except ImportError:
        return None
    return CompiledKernel
