"""Disassembles the machine code that workers and scripts have left, and counts its instructions by class.

The supervisor does this once the timing is over. Only the counts go into a run, and they are cached by the code's hash.
"""

from __future__ import annotations

import atexit
import json
import os
import re
import shutil
import subprocess
import tempfile
import uuid
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from itertools import accumulate
from pathlib import Path

from kernelgauge.diagnosis.causes import PRECISE
from kernelgauge.document.schema import Result
from kernelgauge_runners.cache import default_cache
from kernelgauge_runners.evidence.machine_code import DISASSEMBLER, FOLDER_VARIABLE

_CACHE = "instructions-7"  # another number for other classes
_MOST_PROCESSES = 8
_BYTES_FOR_A_PROCESS = 100_000  # which take half as long as its start
_SECONDS = 120

_LINE = re.compile(r"^\s*/\*([0-9a-f]{4,})\*/\s+([^;\n]+?)\s*(?:;| [&?])", re.MULTILINE)  # SM120 adds notes
_OPCODE = re.compile(r"(?:@\S+\s+)?(\S+)")
_JUMP = re.compile(r"(.*\bBRA\b.* )(0x[0-9a-f]+)")
_LOOP = re.compile(r"BRA\b.* -0x")
_PARTIAL_WAIT = re.compile(r"\bDEPBAR\.LE SB0, 0x[1-9a-f]|\bSYNCS\.PHASECHK")  # later copies stay in flight
_PADDING = ("NOP", "BRA 0x0")
_WIDTH = re.compile(r"\.[US]?(8|16|64|128|256)\b")
_GLOBAL = {"LDG": "load", "LD": "load", "LDGSTS": "load", "STG": "store", "ST": "store"}
_CLASSES = {
    "shared": r"LDS|LDSM|STS|STSM",
    "local": r"LDL",  # what is only stored is a call's arguments, as for printf
    "mma": r"[HIDBQO]MMA",
    "wgmma": r"[HIBQ]GMMA|UTC\w*MMA",
    "async_copy": r"LDGSTS|UTMALDG|UTMASTG|UTMAREDG|UBLKCP",
    "barrier": r"BAR|MEMBAR|UCGABAR_WAIT",
    "special": r"MUFU",
    "atomic": r"ATOM[GS]?|REDG?",
    "double": r"DADD|DMUL|DFMA",
    "branch": r"BRA|BRXU?|JMP|JMXU?|CALL",
    "exit": r"EXIT",
}
_WORK = ("store", "atomic", "barrier")  # an exit before all of these is a bounds check, which most threads pass
# The precise functions are inlined, so each is known by an instruction or a constant that only it has.
_PRECISE = {
    "division": r"FCHK|ADD3? .*, 0x1800000\b",
    "sqrt": r", 0x727fffff\b",
    "exp": r", 12582913\b|FSETP.*, 0\.409999996",  # the second is expm1's
    "log": r", (-0x3f2aaaab|0xc0d55555)\b|, -0\.168453931|, 0\.105468884",
    "pow": r", 0\.00321816536|, 0\.0833334699",
    "sin": r", -1\.57079625",
    "tanh": r"FSETP.*, 0\.600000023",
    "erf": r", 1\.00295996",
}

_counted: dict[str, dict[str, int] | None] = {}


def folder_variables() -> dict[str, str]:
    """What tells a child process where to leave machine code."""
    return {FOLDER_VARIABLE: str(_folder())}


@contextmanager
def adding_instructions(results: Iterable[Result]) -> Iterator[None]:
    """Do what `add_instructions` does, beside a block that mostly waits."""
    with ThreadPoolExecutor(1) as thread:
        added = thread.submit(add_instructions, results)
        yield
    added.result()


def add_instructions(results: Iterable[Result]) -> None:
    """Give each kernel of these results its instructions by class, where its code can be disassembled."""
    kernels = [kernel for result in results if result.fingerprint for kernel in result.fingerprint.kernels]
    new = {kernel.code_hash for kernel in kernels if kernel.code_hash} - _counted.keys()
    _counted.update({code_hash: _load(code_hash) for code_hash in new})
    for code_hash, instructions in disassemble([one for one in new if _counted[one] is None]).items():
        _counted[code_hash] = counts = count_classes(instructions)
        with suppress(OSError):
            _cache_file(code_hash).parent.mkdir(parents=True, exist_ok=True)
            _cache_file(code_hash).write_text(json.dumps(counts))
    for kernel in kernels:
        kernel.instructions = _counted.get(kernel.code_hash or "")


def disassemble(hashes: Collection[str]) -> dict[str, list[str]]:
    """The instructions of each of these kernels that a child process has left. A jump's target is relative."""
    by_architecture: dict[str, list[Path]] = {}
    for path in sorted(_folder().glob("*.SM*")) if hashes else ():
        if path.stem in hashes:
            by_architecture.setdefault(path.suffix, []).append(path)
    batches = []
    for paths in by_architecture.values():
        wanted = sum(path.stat().st_size for path in paths) // _BYTES_FOR_A_PROCESS + 1
        count = min(wanted, len(paths), os.cpu_count() or 1, _MOST_PROCESSES)
        batches += [paths[start::count] for start in range(count)]
    with ThreadPoolExecutor(_MOST_PROCESSES) as threads:
        return {code_hash: lines for found in threads.map(_disassemble, batches) for code_hash, lines in found.items()}


def count_classes(instructions: Sequence[str]) -> dict[str, int]:
    counts: Counter[str] = Counter(all=len(instructions))
    opcodes = list(map(opcode_of, instructions))
    for opcode, count in Counter(opcodes).items():
        counts.update(dict.fromkeys(classes_of(opcode), count))
    counts += Counter(optional=_count_optional(opcodes))
    text = "\n".join(instructions)
    counts.update("loop" for _ in _LOOP.finditer(text))
    counts.update("partial_wait" for _ in _PARTIAL_WAIT.finditer(text))
    counts.update(PRECISE + name for name, pattern in _PRECISE.items() for _ in re.finditer(pattern, text))
    return dict(sorted(counts.items()))


def opcode_of(instruction: str) -> str:
    """With its modifiers, as in `LDG.E.128`."""
    found = _OPCODE.match(instruction)
    return found[1] if found else ""


@lru_cache(maxsize=4096)
def classes_of(opcode: str) -> list[str]:
    base = opcode.partition(".")[0]
    classes = [name for name, pattern in _CLASSES.items() if re.fullmatch(pattern, base)]
    if base in _GLOBAL:
        width = _WIDTH.search(opcode)
        classes.append(f"{_GLOBAL[base]}_{width[1] if width else 32}")
    return classes


def _count_optional(opcodes: Sequence[str]) -> int:
    """How many instructions follow the first exit that a thread can take with its work done. Few may run them."""
    has_worked = False
    for place, opcode in enumerate(opcodes, 1):
        if has_worked and "exit" in classes_of(opcode):
            return len(opcodes) - place
        has_worked = has_worked or any(name.startswith(_WORK) for name in classes_of(opcode))
    return 0


def _disassemble(paths: Sequence[Path]) -> dict[str, list[str]]:
    """Kernels are joined, because the tool takes 0.3 s to start. One that it refuses does not cost the others."""
    codes = [path.read_bytes() for path in paths]
    listing = next(_listings(b"".join(codes), paths[0].suffix[1:]), None)
    if listing is None:
        half = len(paths) // 2
        return _disassemble(paths[:half]) | _disassemble(paths[half:]) if half and _tools() else {}
    ends = list(accumulate(map(len, codes)))
    found: list[list[str]] = [[] for _ in paths]
    for offset, instruction in _LINE.findall(listing):
        address, jump = int(offset, 16), "BRA" in instruction and _JUMP.fullmatch(instruction)
        relative = f"{jump[1]}{int(jump[2], 16) - address:#x}" if jump else instruction
        if relative not in _PADDING:
            found[bisect_right(ends, address)].append(relative)
    return {path.stem: instructions for path, instructions in zip(paths, found, strict=True) if instructions}


def _listings(code: bytes, architecture: str) -> Iterator[str]:
    """Yield the output of each disassembler that takes the code. A toolkit's may know a newer GPU than Triton's."""
    with tempfile.NamedTemporaryFile(dir=_folder()) as file:
        file.write(code)
        file.flush()
        for tool in _tools():
            command = [tool, "--binary", architecture, "--no-dataflow", file.name]
            try:
                done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=_SECONDS)
            except (OSError, subprocess.SubprocessError):
                continue
            yield done.stdout


def _tools() -> list[str]:
    return list(filter(None, (shutil.which(DISASSEMBLER, path=_folder()), shutil.which(DISASSEMBLER))))


def _load(code_hash: str) -> dict[str, int] | None:
    with suppress(OSError, ValueError):
        return dict(json.loads(_cache_file(code_hash).read_text()))
    return None


def _cache_file(code_hash: str) -> Path:
    return default_cache() / _CACHE / f"{code_hash}.json"


@cache
def _folder() -> Path:
    """It lasts as long as this process. The first child that has code makes it."""
    folder = Path(tempfile.gettempdir(), f"kernelgauge-code-{uuid.uuid4().hex}")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
