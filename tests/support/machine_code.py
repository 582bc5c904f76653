"""Real machine code, which Triton compiles without a GPU."""

from functools import cache

import pytest

from kernelgauge_runners.evidence.disassembly import folder_variables
from kernelgauge_runners.evidence.machine_code import code_in_file, leave_for_supervisor


@cache
def cubin(stride=1, function="fast_expf", major=9):
    """A kernel `apply`, which stores a function of libdevice's of 1,024 floats that lie `stride` apart."""
    triton = pytest.importorskip("triton")
    import triton.language as tl
    from triton.backends.compiler import GPUTarget
    from triton.language.extra.cuda import libdevice

    def apply(x, STRIDE: tl.constexpr, FUNCTION: tl.constexpr):
        at = tl.arange(0, 1024)
        value = tl.load(x + at * STRIDE)
        if FUNCTION == "pow" or FUNCTION == "div_rn":
            value = getattr(libdevice, FUNCTION)(value, value + 1)
        else:
            value = getattr(libdevice, FUNCTION)(value)
        tl.store(x + at, value)

    apply.__globals__.update(tl=tl, libdevice=libdevice)
    signature = {"x": "*fp32", "STRIDE": "constexpr", "FUNCTION": "constexpr"}
    constants, aligned = {"STRIDE": stride, "FUNCTION": function}, {(0,): [["tt.divisibility", 16]]}
    source = triton.compiler.ASTSource(triton.JITFunction(apply), signature, constants, aligned)
    return triton.compile(source, GPUTarget("cuda", 10 * major, 32)).asm["cubin"]


def left_code(monkeypatch, *arguments, major=9):
    """The code of `cubin`, left as a worker leaves it."""
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setenv(*folder_variables().popitem())
    code = code_in_file(cubin(*arguments, major=major), "apply")
    leave_for_supervisor(code, (major, 0))
    return code
