"""Finds the machine code of the Triton kernels that this process has loaded."""

from __future__ import annotations

import hashlib
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from kernelgauge_runners.timers import cuda_driver
from kernelgauge_runners.timers.cuda_driver import Launch

# Paths and line numbers are in the debug sections. Bank 3 and its like hold the constants that instructions read.
_CODE_SECTIONS = (b".text", b".nv.constant2", b".nv.constant3")

_cubins: dict[tuple[int | None, str], str] = {}


def watch_kernel_loads() -> None:
    """Call this before any kernel is loaded. The hook runs once a kernel, never during a launch."""

    def remember(module: int, function: int, name: str, files: Mapping[str, str], *_: object) -> None:
        if cubin := next((path for file, path in files.items() if file.endswith(".cubin")), None):
            _cubins[function, name] = cubin

    if (hooks := _hook_chain("kernel_load_end_hook")) is not None:
        hooks.add(remember)


def code_hash(launch: Launch) -> str | None:
    path = _cubins.get((launch.function, launch.name))
    return _hash_file(path) if path else None


def identify(launches: Sequence[Launch], call: Callable[[], object]) -> list[Launch]:
    """The profiler knows kernels only by name. One more call shows which function each Triton launch runs."""
    functions: dict[str, list[int]] = defaultdict(list)

    def note(metadata: Any) -> None:
        facts = metadata.get()
        functions[facts["name"]].append(facts["function"])

    if (hooks := _hook_chain("launch_enter_hook")) is not None:
        hooks.add(note)
        try:
            call()
        finally:
            hooks.remove(note)
    identified = list(launches)
    for index, launch in enumerate(launches):
        if functions[launch.name]:
            function = functions[launch.name].pop(0)
            with suppress(cuda_driver.DriverError):
                identified[index] = cuda_driver.with_function(launch, function)
    return identified


def hash_machine_code(elf: bytes) -> str:
    digest = hashlib.sha256()
    for name, content in _sections(elf):
        if name.startswith(_CODE_SECTIONS):
            digest.update(content)
    return digest.hexdigest()[:16]


def _sections(elf: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The names and contents in a 64-bit little-endian ELF file."""
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    entry_size, count, names_index = struct.unpack_from("<3H", elf, 0x3A)
    headers = [struct.unpack_from("<I20xQQ", elf, table + index * entry_size) for index in range(count)]
    names = headers[names_index][1]
    for name, offset, size in headers:
        yield elf[names + name : elf.index(0, names + name)], elf[offset : offset + size]


@cache
def _hash_file(path: str) -> str | None:
    try:
        return hash_machine_code(Path(path).read_bytes())
    except (OSError, struct.error, LookupError, ValueError):
        return None


def _hook_chain(name: str) -> Any:
    """None without Triton, or with one too old to have such a chain."""
    try:
        from triton import knobs
    except ImportError:
        return None
    chain = getattr(knobs.runtime, name, None)
    return chain if hasattr(chain, "add") else None
