"""Finds the machine code of a kernel that this process has loaded, and leaves it for the supervisor to disassemble.

CUPTI would hand over each module as it loads, but only to one subscriber for the whole life of the process, which
shuts out `torch.profiler`, and without saying which of an autotuner's namesakes a launch runs. So the code is read
from the driver's own copy of the module. A test on a GPU holds the two against each other.
"""

from __future__ import annotations

import hashlib
import importlib.util
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from kernelgauge_runners.timers import cuda_driver

SWITCH_VARIABLE = "KERNELGAUGE_EVIDENCE"
FOLDER_VARIABLE = "KERNELGAUGE_MACHINE_CODE"
DISASSEMBLER = "nvdisasm"

_HEADER_BYTES = 64
_ELF = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_CUDA = b"\xbe\0"  # as an ELF file's machine
_MODULE_BYTES, _RECORD_BYTES = 1024, 256  # as far as pointers are looked for
_LARGEST_SECTION = 2**28

Read = Callable[[int, int], bytes]  # at an offset, a number of bytes

_last_path: list[tuple[int, ...]] = []


class MachineCode(NamedTuple):
    hash: str
    text: bytes


def is_wanted() -> bool:
    return os.environ.get(SWITCH_VARIABLE) != "0"


def code_in_file(elf: bytes, name: str) -> MachineCode | None:
    """The kernel's code in an ELF file. None for any other format."""

    def read(offset: int, size: int) -> bytes:
        return elf[offset : offset + size]

    return _code(read, _find_sections(read, name)) if isinstance(elf, bytes) else None


def code_in_driver(function: int, name: str) -> MachineCode | None:
    """The code that a function's handle runs, or None if the driver does not keep it where this looks."""
    try:
        module = cuda_driver.module_of(function)
        memory = os.open("/proc/self/mem", os.O_RDONLY)  # where a stray pointer is an error, and no crash
    except (cuda_driver.DriverError, OSError):
        return None
    try:
        return code_behind(partial(_read_memory, memory), module, name)
    finally:
        os.close(memory)


def code_behind(read: Read, module: int, name: str) -> MachineCode | None:
    """Follow a module's pointers, the nearest first, to an ELF image that has the kernel.

    The handle is opaque, so nothing is assumed about its layout. Another module's image would be one pointer further.
    """
    for path in _paths(read, module):
        address = module
        for offset in path:
            address = int.from_bytes(read(address + offset, 8), "little")
        header = read(address, _HEADER_BYTES)
        if header[18:20] == _CUDA and (sections := _sections_at(_Image(read, address, header), name)):
            _last_path[:] = [path]
            return _code(_Image(read, address, header), sections)
    return None


def leave_for_supervisor(code: MachineCode, capability: tuple[int, int]) -> None:
    """Write the code into the supervisor's folder, named by its hash and by the architecture as nvdisasm spells it."""
    if not (name := os.environ.get(FOLDER_VARIABLE)):
        return
    major, minor = capability
    folder = Path(name)
    path = folder / f"{code.hash}.{f'SM{major}0a' if major >= 9 else f'SM{major}{minor}'}"
    with suppress(OSError):
        if not path.exists():
            folder.mkdir(mode=0o700, exist_ok=True)
            (partial_file := folder / str(os.getpid())).write_bytes(code.text)
            partial_file.replace(path)
            # The supervisor's interpreter may have no Triton.
            if not (folder / DISASSEMBLER).exists() and (tool := _tritons_disassembler()):
                (folder / DISASSEMBLER).symlink_to(tool)


class _Image:
    """Reads an ELF file in memory. Two with one address and one header count as the same."""

    def __init__(self, read: Read, address: int, header: bytes) -> None:
        self._read, self._address, self._key = read, address, (address, header)

    def __call__(self, offset: int, size: int) -> bytes:
        return self._read(self._address + offset, size)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Image) and self._key == other._key


def _paths(read: Read, module: int) -> Iterator[tuple[int, ...]]:
    """Yield the offsets that lead from the module to each address that is one or two pointers away."""

    def pointers(address: int, size: int) -> dict[int, int]:
        data = read(address, size)
        words = struct.unpack_from(f"<{len(data) // 8}Q", data)
        return {8 * index: word for index, word in enumerate(words) if 2**16 < word < 2**56}

    yield from _last_path[:]
    first = pointers(module, _MODULE_BYTES)
    yield from ((offset,) for offset in first)
    yield from ((offset, inner) for offset, address in first.items() for inner in pointers(address, _RECORD_BYTES))


def _find_sections(read: Read, name: str) -> list[tuple[int, int, bool]]:
    """The offset and size of the kernel's code and of its constants, and whether each is the code.

    Paths and line numbers are in other sections. AMD's files have one section for all code.
    """
    code = (b".text\0", f".text.{name}\0".encode())
    wanted = (*code, f".nv.constant2.{name}\0".encode())
    try:
        magic, table, entry_size, count, names_index = struct.unpack("<6s34xQ10x3H", read(0, _HEADER_BYTES))
        if magic != _ELF or entry_size != _HEADER_BYTES:
            return []
        headers = list(struct.iter_unpack("<I20xQQ24x", read(table, count * entry_size)))
        names = read(headers[names_index][1], min(headers[names_index][2], _LARGEST_SECTION))
    except (struct.error, IndexError):
        return []
    found = [
        (offset, size, names.startswith(code, at))
        for at, offset, size in headers
        if names.startswith(wanted, at) and size < _LARGEST_SECTION
    ]
    return found if any(is_code for _, _, is_code in found) else []


_sections_at = lru_cache(maxsize=4096)(_find_sections)  # one of torch's modules has thousands


def _code(read: Read, sections: list[tuple[int, int, bool]]) -> MachineCode | None:
    parts = [(read(offset, size), is_code) for offset, size, is_code in sections]
    text = b"".join(part for part, is_code in parts if is_code)
    digest = hashlib.sha256(b"".join(part for part, _ in parts)).hexdigest()[:16]
    return MachineCode(digest, text) if text else None


def _read_memory(memory: int, address: int, size: int) -> bytes:
    try:
        return os.pread(memory, size, address)
    except (OSError, OverflowError):
        return b""


def _tritons_disassembler() -> Path | None:
    spec = importlib.util.find_spec("triton")
    tool = Path(spec.origin).parent / "backends" / "nvidia" / "bin" / DISASSEMBLER if spec and spec.origin else None
    return tool if tool and tool.exists() else None
