"""Pieces of Triton code that several kernels share."""

import triton
import triton.language as tl


@triton.jit
def wait_for_inputs(PDL: tl.constexpr) -> None:
    """Under programmatic dependent launch, no memory may be read or written before this."""
    if PDL:
        tl.extra.cuda.gdc_wait()
        tl.extra.cuda.gdc_launch_dependents()


@triton.jit
def prefetch(pointer: tl.tensor, PDL: tl.constexpr) -> None:
    """Bring an index into L2 while the previous kernel ends. L2 is coherent, so a later write to it is still seen."""
    if PDL:
        tl.inline_asm_elementwise("prefetch.global.L2 [$1]; // $0", "=r,l", [pointer], tl.int32, is_pure=False, pack=1)


@triton.jit
def flat_tile(count: tl.tensor, BLOCK: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """This program's offsets into `count` elements, and which of them exist."""
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    return offsets, offsets < count


@triton.jit
def row_tile(width: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """This program's rows and columns of a matrix. Consecutive programs go along the rows, as memory does."""
    across = tl.cdiv(width, COLUMNS)
    rows = (tl.program_id(0) // across).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS)
    return rows[:, None], columns[None, :]


@triton.jit
def times_sigmoid(value: tl.tensor, argument: tl.tensor) -> tl.tensor:
    root = tl.rsqrt(1 + tl.exp2(argument * -1.4426950408889634))  # squared, this is cheaper than a division
    return value * root * root
