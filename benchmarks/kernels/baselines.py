"""What a kernel is held against: functions that move its bytes and compute nothing, and itself with PDL."""

from functools import partial

import torch
import triton
import triton.language as tl

import kernelgauge as kg
from kernelgauge_kernels.device_functions import prefetch, row_tile, wait_for_inputs
from kernelgauge_kernels.launch import launch
from kernelgauge_kernels.rope.kernel import rope

BLOCK = 1024


def baselines(benchmark, params, case):
    """Name -> (function, case). Only `copy` is a target; the others show what holds a case back."""
    elements = -(-int(case.bytes_moved) // 64) * 16  # read and written, in whole vectors
    device = next(one.device for one in case.args if isinstance(one, torch.Tensor))
    random = partial(torch.randn, dtype=torch.bfloat16, device=device)
    source = random(elements)
    # Not `copy_`, which a graph turns into a memcpy node instead of a kernel.
    found = {"copy": (torch.neg, source)}
    if benchmark in ("qknorm", "rope"):
        found["in_place"] = (torch.neg_, source)
    if benchmark == "rope":
        found["lookup"] = (copy_after_lookup, source, torch.zeros(1, dtype=torch.int64, device=device))
        if not params["pdl"]:  # SGLang has no such switch, and always uses it
            found["with_pdl"] = (rope, *case.args)
        head_dim, width = params["head_dim"], params["rotary_dim"]
        if params["kv_write"]:
            found["same_bytes"] = (touch_with_kv_write, random(5, *case.args[1].shape), head_dim, width)
        elif width < head_dim:
            found["same_bytes"] = (negate_with_gaps, random(2 * case.args[1].numel() // head_dim, head_dim), width)
    if benchmark == "activation_filter":
        found["same_bytes"] = (add_halves_of_some_rows, *case.args[1:], 0, 2**30)
    if benchmark == "ep_moe_silu_and_mul":
        found["same_bytes"] = (add_halves_of_some_rows, *case.args[:3], *case.args[4:])
    return {name: (function, kg.Case(args, bytes_moved=case.bytes_moved)) for name, (function, *args) in found.items()}


def copy_after_lookup(source, start):
    """A copy that must first read where its source starts, as RoPE must read a position before its angles."""
    out = torch.empty_like(source)
    _copy_after_lookup[(triton.cdiv(len(source), BLOCK),)](source, start, out, len(source), BLOCK)
    return out


def negate_with_gaps(heads, width):
    """Touches the first `width` elements of each row, as a partial rotation does."""
    count = len(heads) * width
    _negate_with_gaps[(triton.cdiv(count, BLOCK),)](heads, count, width, heads.shape[1], BLOCK)


def touch_with_kv_write(tensors, head_dim, width):
    """The accesses of a rotation with the KV write, but no positions, angles or slots to read."""
    tokens, row = tensors.shape[1:]
    _touch_with_kv_write[(tokens * row // BLOCK,)](*tensors, tokens, row, head_dim, width, BLOCK)


def add_halves_of_some_rows(x, out, ids, first, last):
    """The accesses of an activation that skips the rows of other experts, launched as ours is."""
    rows, width = out.shape
    columns = min(width, 4 * BLOCK)
    tile = {"ROWS": 4 * BLOCK // columns, "COLUMNS": columns, "num_warps": 8}
    launch(_add_halves, out.numel() // (4 * BLOCK), x.device, x, out, ids, first, last, rows, width, **tile)


@triton.jit(do_not_specialize=["first", "last", "count"])
def _add_halves(x, out, ids, first, last, count, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr, PDL: tl.constexpr):
    rows, _, columns = row_tile(width, ROWS, COLUMNS)
    prefetch(ids, count, PDL)
    wait_for_inputs(PDL)
    expert = tl.load(ids + rows)
    wanted = (expert >= first) & (expert <= last)
    halves = x + rows * 2 * width + columns
    tl.store(out + rows * width + columns, tl.load(halves, wanted) + tl.load(halves + width, wanted), wanted)


@triton.jit(do_not_specialize=["tokens"])
def _touch_with_kv_write(
    q, k, v, k_buffer, v_buffer, tokens, ROW: tl.constexpr, HEAD: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr
):
    start = tl.program_id(0) * BLOCK
    offsets = start + tl.arange(0, BLOCK)
    scattered = tl.multiple_of(start // ROW * 7919 % tokens * ROW + start % ROW, BLOCK) + tl.arange(0, BLOCK)
    rotated = offsets % HEAD < WIDTH
    query, key, value = tl.load(q + offsets, rotated), tl.load(k + offsets), tl.load(v + offsets)
    tl.store(q + offsets, -query.to(tl.float32), rotated)
    tl.store(k + offsets, -key.to(tl.float32), rotated)
    tl.store(k_buffer + scattered, key)
    tl.store(v_buffer + scattered, value)


@triton.jit
def _copy_after_lookup(source, start, out, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(source + tl.load(start) * BLOCK + offsets, offsets < count)
    tl.store(out + offsets, values, offsets < count)


@triton.jit
def _negate_with_gaps(heads, count, WIDTH: tl.constexpr, STRIDE: tl.constexpr, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    pointers = heads + offsets // WIDTH * STRIDE + offsets % WIDTH
    tl.store(pointers, -tl.load(pointers, offsets < count).to(tl.float32), offsets < count)
