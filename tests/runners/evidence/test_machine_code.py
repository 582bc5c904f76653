import struct
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgauge.document.schema import Fingerprint, Result
from kernelgauge_runners.evidence import disassembly
from kernelgauge_runners.evidence.disassembly import add_instructions, count_classes, disassemble
from kernelgauge_runners.evidence.fingerprint import demangle, occupancy_of
from kernelgauge_runners.evidence.machine_code import MachineCode, code_behind, code_in_file, leave_for_supervisor
from kernelgauge_runners.timers.cuda_driver import Launch, SmLimits
from tests.support.machine_code import cubin, left_code

HOPPER = SmLimits(132, 2048, 32, 65536, 233472, 1024, (9, 0))
PRECISE = {name: name for name in ("exp", "log", "sin", "tanh", "erf", "pow")}
PRECISE |= {"expm1": "exp", "div_rn": "division", "rcp_rn": "division", "sqrt_rn": "sqrt"}


@pytest.fixture(autouse=True)
def compiler(monkeypatch, tmp_path):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(disassembly, "_counted", {})


def instructions_of(*hashes):
    fingerprint = Fingerprint(kernels=[{"name": "apply", "launches": 1, "code_hash": one} for one in hashes])
    add_instructions([Result(benchmark="b", metric="latency", value=1.0, unit="us", fingerprint=fingerprint)])
    return [kernel.instructions for kernel in fingerprint.kernels]


def test_kernels_that_are_disassembled_together_keep_their_own_instructions(monkeypatch):
    hashes = [left_code(monkeypatch, stride).hash for stride in (1, 3)]
    leave_for_supervisor(MachineCode("garbage", b"\xff" * 16), (9, 0))
    wide, narrow, garbage, unknown = instructions_of(*hashes, "garbage", "unknown")
    assert wide | {"all": 0} == {"all": 0, "exit": 1, "load_128": 2, "special": 8, "store_128": 2}
    assert (narrow["load_32"], "load_128" in narrow, garbage, unknown) == (8, False, None, None)


def test_a_hash_is_disassembled_once_on_a_host(monkeypatch):
    code_hash = left_code(monkeypatch).hash
    first = instructions_of(code_hash)
    monkeypatch.setattr(disassembly, "_counted", {})
    monkeypatch.setattr(disassembly, "_tools", list)
    assert instructions_of(code_hash) == first != [None]


def test_precise_functions_are_told_from_fast_ones(monkeypatch):
    hashes = {name: left_code(monkeypatch, 1, name).hash for name in [*PRECISE, "fast_expf", "fast_sinf", "fast_logf"]}
    listings = disassemble(hashes.values())
    for name, code_hash in hashes.items():
        found = [one for one in count_classes(listings[code_hash]) if one.startswith("precise_")]
        assert found == ([f"precise_{PRECISE[name]}"] if name in PRECISE else []), name


def test_a_loop_is_found_among_the_notes_of_sm120(monkeypatch):
    assert instructions_of(left_code(monkeypatch, 1, "sin", major=12).hash)[0]["loop"]


@pytest.mark.parametrize(
    ("instruction", "classes"),
    [
        ("@!P0 LDG.E.U16 R2, desc[UR4][R2.64]", {"load_16"}),
        ("LDGSTS.E.BYPASS.128 [R7], desc[UR8][R4.64]", {"async_copy", "load_128"}),
        ("HGMMA.64x128x16.F32.BF16 R24, gdesc[UR4], R24", {"wgmma"}),
        ("HMMA.16816.F32.BF16 R4, R12, R8, R4", {"mma"}),
        ("UTMALDG.2D [UR8], [UR4]", {"async_copy"}),
        ("LDL.64 R4, [R1+0x8]", {"local"}),
        ("STL.64 [R1+0x8], R4", set()),
        ("BAR.SYNC.DEFER_BLOCKING 0x0", {"barrier"}),
        ("@P0 BRA 0x120", {"branch"}),
        ("@!P1 BRA.U -0x120", {"branch", "loop"}),
        ("CALL.REL.NOINC 0x2f0", {"branch"}),
        ("DEPBAR.LE SB0, 0x2", {"partial_wait"}),
        ("DEPBAR.LE SB0, 0x0", set()),
        ("IADD3 R2, PT, PT, R0, 0x1800000, RZ", {"precise_division"}),
        ("VIADD R6, R2, 0xc0d55555", {"precise_log"}),
        ("REDUX UR4, R2", set()),
    ],
)
def test_classes(instruction, classes):
    assert count_classes([instruction]).keys() == {"all", *classes}


@pytest.mark.parametrize(
    ("code", "optional"),
    [
        ("@P0 EXIT; LDG.E; @P1 EXIT; FMUL; STG.E; EXIT", None),
        ("@P0 EXIT; LDG.E; STG.E; @P1 EXIT; FMUL; STG.E; EXIT", 3),
        ("LDG.E; STS; BAR.SYNC; @P0 EXIT; STG.E; EXIT", 2),
    ],
)
def test_what_follows_an_exit_is_optional_once_a_thread_has_done_its_work(code, optional):
    assert count_classes(code.split("; ")).get("optional") == optional


def test_the_code_is_found_behind_a_modules_pointers():
    memory = {2**20: struct.pack("<3Q", 7, 2**30, 2**21), 2**21: struct.pack("<2Q", 2**20, 2**22), 2**22: cubin()}

    def read(address, size):
        start = max((one for one in memory if one <= address), default=0)
        return memory.get(start, b"")[address - start :][:size]

    assert code_behind(read, 2**20, "apply") == code_in_file(cubin(), "apply") is not None
    assert code_behind(read, 2**20, "app") is None
    memory[2**22] = Path(sys.executable).read_bytes()
    assert code_behind(read, 2**20, "apply") is None


@given(st.dictionaries(st.integers(0, 63) | st.integers(-1500, -1), st.integers(0, 255)), st.integers(0, 2**16))
def test_a_damaged_file_gives_part_of_itself_or_nothing(changes, length):
    damaged = bytearray(cubin())
    for place, byte in changes.items():
        damaged[place] = byte
    code = code_in_file(bytes(damaged[:length]), "apply")
    assert code is None or code.text[:16] in damaged


@pytest.mark.parametrize(
    ("threads", "registers", "shared", "blocks", "limit"),
    [
        (128, 32, 0, 16, "warps"),
        (32, 16, 0, 32, "blocks"),
        (128, 255, 65536, 2, "registers"),
        (256, 18, 98304, 2, "shared memory"),
    ],
)
def test_occupancy(threads, registers, shared, blocks, limit):
    found = occupancy_of(Launch("k", (132 * blocks, 3, 1), (threads, 1, 1), registers, shared), HOPPER)
    assert found == {"blocks_per_sm": blocks, "occupancy": blocks * threads / 2048, "limited_by": limit, "waves": 3}


def test_only_mangled_names_are_demangled():
    assert list(map(demangle, ["_ZN2at5scaleIfEEvPT_", "f", "_Z!"])) == [
        "void at::scale<float>(float*)",
        "f",
        "_Z!",
    ]
