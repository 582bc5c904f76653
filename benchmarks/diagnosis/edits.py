"""Scores the diagnosis on edits as authors make them, compiled for an H100 without a GPU. Needs nvcc.

    python benchmarks/diagnosis/edits.py --record tests/core/diagnosis/edits.json.gz

Nothing is timed. Each edit is diagnosed from an ordinary run's evidence, as if its call were 8% and 40% slower. After a
harmless edit that slowdown is the machine's, so any cause is wrong.
"""

from __future__ import annotations

import argparse
import gzip
import json
import os
import re
import subprocess
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.language.extra import libdevice

from kernelgauge.diagnosis.diagnosis import diagnose
from kernelgauge.diagnosis.kernels import Evidence, short_name
from kernelgauge.document.schema import Fingerprint, Result
from kernelgauge_runners.evidence.disassembly import add_instructions, folder_variables
from kernelgauge_runners.evidence.fingerprint import demangle, occupancy_of
from kernelgauge_runners.evidence.machine_code import code_in_file, leave_for_supervisor
from kernelgauge_runners.timers.cuda_driver import Launch, SmLimits

H100 = SmLimits(132, 2048, 32, 65536, 233472, 1024, (9, 0))
CUOBJDUMP = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
SLOWDOWNS = (0.08, 0.4)
HARMLESS = ""


@triton.jit
def matmul(a, b, c, bias, n, stride, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EDIT: tl.constexpr):
    tile = tl.program_id(0)
    row, column = tile // (n // BN), tile % (n // BN)
    if EDIT == "grouped":
        row, column = tl.swizzle2d(row, column, n // BM, n // BN, 8)
    rows, columns, ks = row * BM + tl.arange(0, BM), column * BN + tl.arange(0, BN), tl.arange(0, BK)
    if EDIT == "int64":
        rows = rows.to(tl.int64)
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(0, n, BK):
        left, right = tl.load(a + rows[:, None] * n + k + ks), tl.load(b + columns * stride + k + ks[:, None])
        if EDIT == "float32":
            total = tl.dot(left.to(tl.float32), right.to(tl.float32), total, input_precision="ieee")
        else:
            total = tl.dot(left, right, total)
    if EDIT == "bias":
        total += tl.load(bias + columns)
    tl.store(c + rows[:, None] * n + columns, total)


@triton.jit
def tma_matmul(a, b, c, bias, n, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EDIT: tl.constexpr):
    row, column = tl.program_id(0) // (n // BN) * BM, tl.program_id(0) % (n // BN) * BN
    total = tl.zeros((BM, BN), tl.float32)
    for k in tl.range(0, n, BK, warp_specialize=EDIT == "specialised"):
        total = tl.dot(a.load([row, k]), b.load([column, k]).T, total)
    if EDIT == "bias":
        total += tl.load(bias + column + tl.arange(0, BN))
    tl.store(c + (row + tl.arange(0, BM))[:, None] * n + column + tl.arange(0, BN), total)


@triton.jit
def attention(q, k, v, out, n, BM: tl.constexpr, BN: tl.constexpr, EDIT: tl.constexpr):
    dims = tl.arange(0, 128)
    at = (tl.program_id(0) * BM + tl.arange(0, BM))[:, None] * 128 + dims
    query, total = tl.load(q + at), tl.zeros((BM, 128), tl.float32)
    most, weight = tl.full((BM,), -1e9, tl.float32), tl.zeros((BM,), tl.float32)
    for start in tl.range(0, n, BN, num_stages=1 if EDIT == "serial" else None):
        keys = (start + tl.arange(0, BN))[:, None] * 128 + dims
        scores = tl.dot(query, tl.load(k + keys).T)
        new_most = tl.maximum(most, tl.max(scores, 1))
        shifted = scores - new_most[:, None]
        p = libdevice.exp(shifted) if EDIT == "exp" else tl.exp2(shifted)
        fade = tl.exp2(most - new_most)
        most, weight = new_most, weight * fade + tl.sum(p, 1)
        values = tl.load(v + keys).to(tl.float32 if EDIT == "float32" else tl.bfloat16)
        total = tl.dot(p.to(values.dtype), values, total * fade[:, None], input_precision="ieee")
    if EDIT == "log":
        tl.store(out + n * 128 + tl.program_id(0) * BM + tl.arange(0, BM), most + tl.log(weight))
    tl.store(out + at, total / weight[:, None])


@triton.jit
def rms_norm(x, w, y, n, stride, BLOCK: tl.constexpr, EDIT: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * stride + columns, columns < n).to(tl.float32)
    mean = tl.sum(row * row) / n + 1e-6
    scale = 1 / tl.sqrt_rn(mean) if EDIT == "sqrt" else tl.rsqrt(mean)
    if EDIT == "saved":
        tl.store(w + n + tl.program_id(0), scale)
    tl.store(y + tl.program_id(0) * n + columns, row * scale * tl.load(w + columns, columns < n), columns < n)


@triton.jit
def swiglu(x, up, y, n, BLOCK: tl.constexpr, EDIT: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    gate = tl.load(x + at, at < n).to(tl.float32)
    gate = gate * (1 + libdevice.tanh(gate / 2)) / 2 if EDIT == "tanh" else gate * tl.sigmoid(gate)
    if EDIT == "series":
        for _ in tl.static_range(24):
            gate = gate * (1 - gate / 64)
    if EDIT == "loop":
        for _ in range(256):
            gate = tl.maximum(gate, gate * 0.5) + tl.minimum(gate, 0.0) * gate
    tl.store(y + at, gate * tl.load(up + at, at < n), at < n)


@triton.jit
def scale(x, y, averages, n, BLOCK: tl.constexpr, EDIT: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at, at < n) * 2
    if EDIT == "finite":
        value = tl.clamp(tl.where(value != value, 0.0, value.to(tl.float32)), -448.0, 448.0)
    tl.store(y + at, value, at < n)
    if EDIT == "averages":  # noqa: SIM102 - only the first test is made while compiling
        if tl.program_id(0) == 0:
            average = tl.load(averages + tl.arange(0, 4096)).to(tl.float32)
            tl.store(averages + tl.arange(0, 4096), average * (0.9 + average))


@cache
def resources(cubin: bytes) -> dict[str, tuple[int, ...]]:
    """Each kernel's registers, stack and static shared memory."""
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(cubin)
        listing = subprocess.check_output([CUOBJDUMP, "-res-usage", file.name], text=True)
    found = re.findall(r"Function (\S+):\s+REG:(\d+) STACK:(\d+) SHARED:(\d+)", listing)
    return {
        name: (int(r), int(stack), max(int(shared) - H100.reserved_shared_bytes, 0)) for name, r, stack, shared in found
    }


def launched(cubin: bytes, name: str, blocks: int, threads: int, dynamic: int = 0) -> dict:
    registers, stack, static = resources(cubin)[name]
    code = code_in_file(cubin, name)
    leave_for_supervisor(code, H100.capability)
    launch = Launch(name, (blocks, 1, 1), (threads, 1, 1), registers, static + dynamic)
    fields = {field: getattr(launch, field) for field in ("grid", "block", "registers", "shared_memory")}
    return {
        "name": demangle(name),
        "spills": stack // 4,
        "code_hash": code.hash,
        **fields,
        **occupancy_of(launch, H100),
    }


def in_triton(kernel, blocks, warps=4, stages=3, odd=(), types=None, EDIT="", **constants):
    """`odd` names the arguments that are no multiple of 16."""
    constants["EDIT"] = EDIT
    kinds = {"n": "i32", "stride": "i32", **dict.fromkeys(constants, "constexpr"), **(types or {})}
    signature = {name: kinds.get(name, "*bf16") for name in kernel.arg_names}
    plain = [at for at, (name, kind) in enumerate(signature.items()) if kind[0] in "*i" and name not in odd]
    source = triton.compiler.ASTSource(kernel, signature, constants, {(at,): [["tt.divisibility", 16]] for at in plain})
    built = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": warps, "num_stages": stages})
    return launched(built.asm["cubin"], built.name, blocks, 32 * built.metadata.num_warps, built.metadata.shared)


@cache
def cuda_module(edited: int) -> bytes:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        command = ["nvcc", "-arch=sm_90a", "-O3", "-cubin", f"-DEDITED={edited}", "-o", file.name]
        subprocess.run([*command, Path(__file__).with_suffix(".cu")], check=True)
        return Path(file.name).read_bytes()


def in_cuda(name, blocks=8192, threads=256):
    """Both sides. `blocks` and `threads` may be pairs."""
    sides = []
    for edited in (0, 1):
        cubin = cuda_module(edited)
        symbol = next(one for one in resources(cubin) if short_name(demangle(one)) == name)
        sides.append(
            launched(cubin, symbol, *(one[edited] if isinstance(one, tuple) else one for one in (blocks, threads)))
        )
    return sides


def gemm(m=128, n=128, k=64, size=4096, warps=8, stages=4, **options):
    return in_triton(matmul, size // m * (size // n), warps, stages, BM=m, BN=n, BK=k, **options)


def tma(m=128, n=128, k=64, warps=8, stages=4, **options):
    types = {name: f"tensordesc<bf16[{x}, {y}]>" for name, x, y in (("a", m, k), ("b", n, k))}
    return in_triton(tma_matmul, 4096 // m * (4096 // n), warps, stages, types=types, BM=m, BN=n, BK=k, **options)


def flash(m=128, n=64, warps=8, **options):
    return in_triton(attention, 2**17 // m, warps, BM=m, BN=n, **options)


def norm(block=8192, warps=8, **options):
    return in_triton(rms_norm, 4096, warps, BLOCK=block, **options)


def gated(block=1024, **options):
    return in_triton(swiglu, 2**24 // block, BLOCK=block, **options)


def renamed(kernel):
    return {**kernel, "name": f"_{kernel['name']}_v2"}


def edits():
    """Yield each edit's name, its right first causes, and the kernel before and after."""
    yield "wider rows", "spills", norm(16384, 8), norm(65536, 8)
    yield "a larger tile on four warps", "spills", gemm(), gemm(256, 128, warps=4, stages=3)
    yield "attention on four warps", "spills", flash(), flash(n=128, warps=4)
    yield "renamed, on four warps", "spills", flash(), renamed(flash(n=128, warps=4))
    yield "launch bounds", "spills", *in_cuda("gemm_bounded", 4096, 128)
    yield "an array with a varying index", "spills", *in_cuda("top_k")
    yield "an odd stride", "vectorisation", norm(), norm(odd=["stride"])
    yield "an odd width", "vectorisation", norm(), norm(odd=["n"])
    yield "one unaligned input", "vectorisation", gated(), gated(odd=["up"])
    yield "an unaligned output", "vectorisation", gemm(), gemm(odd=["c"])
    yield "an odd stride in a product", "vectorisation", gemm(), gemm(odd=["stride"])
    yield "a small block", "vectorisation", gated(), gated(256)
    yield "renamed, with an odd width", "vectorisation", gated(), renamed(gated(odd=["n"]))
    yield "a narrower vector type", "vectorisation", *in_cuda("norm_by_template")
    yield "scalar weights", "vectorisation", *in_cuda("norm_weights")
    yield "a product in float32", "tensor cores", gemm(64, 64, 32, warps=4), gemm(64, 64, 32, warps=4, EDIT="float32")
    yield "a tile too low for wgmma", "tensor cores", gemm(), gemm(32, 128, warps=4)
    yield "one product of two in float32", "tensor cores", flash(64, 32, 4), flash(64, 32, 4, EDIT="float32")
    yield "a product by hand", "tensor cores", *in_cuda("gemm_by_hand", 4096, 128)
    yield "more stages", "occupancy", gemm(stages=3), gemm(stages=5)
    yield "a deeper tile", "occupancy", gemm(stages=3), gemm(k=128, stages=3)
    yield "more stages of TMA", "occupancy", tma(stages=3), tma(stages=5)
    yield "more stages in CUDA", "occupancy", *in_cuda("gemm_four_stages", 4096, 128)
    yield "a larger tile in CUDA", "occupancy", *in_cuda("staged", (12288, 2048), 128)
    yield "two stages", "pipelining", gemm(), gemm(stages=2)
    yield "three stages", "pipelining", gemm(128, 256), gemm(128, 256, stages=3)
    yield "two stages on four warps", "pipelining", gemm(), gemm(stages=2, warps=4)
    yield "one stage of another tile", "pipelining", gemm(), gemm(128, 256, stages=1)
    yield "two stages of TMA", "pipelining", tma(), tma(stages=2)
    yield "one stage of TMA", "pipelining", tma(), tma(stages=1)
    yield "a serial loop", "pipelining", flash(), flash(EDIT="serial")
    yield "two stages of attention", "pipelining", flash(), flash(stages=2)
    yield "plain loads", "pipelining", *in_cuda("gemm_plain_loads", 4096, 128)
    yield "one stage in CUDA", "pipelining", *in_cuda("gemm_one_stage", 4096, 128)
    yield "a wait for all copies", "pipelining", *in_cuda("gemm_drained", 4096, 128)
    yield "a larger tile that leaves a tail", "waves", gemm(size=2304), gemm(128, 256, size=2304)
    yield "a tile too large for the GPU", "idle SMs", gemm(64, 128, size=1024, warps=4), gemm(128, 256, size=1024)
    yield "exp in attention", "precise function", flash(), flash(EDIT="exp")
    yield "tanh in a gate", "precise function", gated(), gated(EDIT="tanh")
    yield "tanh in a smaller block", "precise function", gated(4096), gated(EDIT="tanh")
    for name in [
        "silu_exp",
        "silu_division",
        "soft_cap",
        "gelu_erf",
        "power",
        "softplus",
        "rotation",
        "binary_log",
        "exp_minus_one",
        "softmax_rows",
    ]:
        yield name, "precise function", *in_cuda(name)
    yield "a series in a gate", "more instructions", gated(), gated(EDIT="series")
    yield "a loop in a gate", "more instructions", gated(), gated(EDIT="loop")
    yield "polished", "more instructions", *in_cuda("polished")
    yield "double_exp", "double precision", *in_cuda("double_exp")

    yield "a new name", HARMLESS, norm(), renamed(norm())
    yield "a new name and a saved scale", HARMLESS, norm(), renamed(norm(EDIT="saved"))
    yield "a saved scale", HARMLESS, norm(), norm(EDIT="saved")
    yield "one precise root a row", HARMLESS, norm(), norm(EDIT="sqrt")
    yield "sixteen warps", HARMLESS, norm(), norm(warps=16)
    yield "four warps", HARMLESS, norm(), norm(warps=4)
    yield "a larger block", HARMLESS, gated(), gated(4096)
    yield "a smaller block", HARMLESS, gated(2048), gated()
    for edit in ("grouped", "int64", "bias"):
        yield f"a product, {edit}", HARMLESS, gemm(), gemm(EDIT=edit)
    yield "a shallower tile in more stages", HARMLESS, gemm(stages=3), gemm(k=32, stages=6)
    yield "a shallower tile", HARMLESS, gemm(k=128, stages=3), gemm(stages=4)
    yield "a wider tile", HARMLESS, gemm(), gemm(128, 256, stages=3)
    yield "TMA in place of pointers", HARMLESS, gemm(), {**tma(), "name": "matmul"}
    yield "TMA in a product with a bias", HARMLESS, gemm(EDIT="bias"), {**tma(EDIT="bias"), "name": "matmul"}
    yield "fewer keys at a time", HARMLESS, flash(n=128), flash()
    yield "more keys at a time, with a precise exp", HARMLESS, flash(n=32, EDIT="exp"), flash(EDIT="exp")
    yield "a larger block with a precise tanh", HARMLESS, gated(EDIT="tanh"), gated(2048, EDIT="tanh")
    yield "stages without a loop", HARMLESS, *({**norm(stages=n), "config": f"num_stages={n}"} for n in (3, 4))
    yield "warp specialisation", HARMLESS, tma(warps=4), tma(warps=4, EDIT="specialised")
    yield "a saved logarithm", HARMLESS, flash(), flash(EDIT="log")
    for edit in ("finite", "averages"):
        yield f"a scale, {edit}", HARMLESS, *(in_triton(scale, 8192, BLOCK=1024, EDIT=one) for one in ("", edit))
    for name in [
        "norm_once",
        "norm_fallback",
        "clamped",
        "with_tail",
        "with_check",
        "with_flag",
        "unrolled",
        "early_return",
        "first_thread",
        "padded_rows",
        "clamped_once",
        "half_output",
        "grid_stride",
        "wide_index",
        "double_eps",
    ]:
        yield name, HARMLESS, *in_cuda(name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--record", type=Path, metavar="FILE", help="write the evidence, for the tests")
    options = parser.parse_args()
    os.environ.update(folder_variables())
    cases = {
        name: (cause, [Fingerprint(kernels=[one], sm_count=H100.sms) for one in sides])
        for name, cause, *sides in edits()
    }
    add_instructions(
        Result(benchmark="edit", value=1, unit="us", fingerprint=one) for _, sides in cases.values() for one in sides
    )
    counts: Counter[tuple[str, str]] = Counter()
    for name, (cause, sides) in cases.items():
        for slowdown in SLOWDOWNS:
            found = diagnose(*map(Evidence, sides), slowdown)
            first = found.causes[0].kind if found.causes else HARMLESS
            outcome = "right" if first == cause else "wrong" if first else "no cause"
            counts["harmful" if cause else "harmless", outcome] += 1
            if outcome != "right":
                print(f"{outcome:9}{name}, {slowdown:.0%}: {found.summary}")
    print(*(f"{group}, {outcome}: {count}" for (group, outcome), count in sorted(counts.items())), sep="\n")
    if options.record:
        recorded = {
            name: {"cause": cause, "sides": [one.model_dump(exclude_none=True) for one in sides]}
            for name, (cause, sides) in cases.items()
        }
        options.record.write_bytes(gzip.compress(json.dumps(recorded).encode(), mtime=0))


if __name__ == "__main__":
    main()
