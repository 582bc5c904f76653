"""Pieces of Triton code that several kernels share."""

import triton
import triton.language as tl


@triton.jit
def wait_for_inputs(PDL: tl.constexpr) -> None:
    """Under programmatic dependent launch, no memory may be read or written before this."""
    if PDL:
        # Not by Triton's names for these: before 3.4 it lacks them, and looks them up even in a dead branch.
        tl.inline_asm_elementwise("griddepcontrol.wait; // $0", "=r", [], tl.int32, False, 1)
        tl.inline_asm_elementwise("griddepcontrol.launch_dependents; // $0", "=r", [], tl.int32, False, 1)


@triton.jit
def prefetch(indices: tl.tensor, count: tl.tensor, PDL: tl.constexpr) -> None:
    """The first programs bring all the indices into L2 while the previous kernel ends. A later write is still seen.

    Each sector is asked for once: a thousand requests for one line queue for microseconds.
    """
    if PDL:
        first = tl.program_id(0).to(tl.int64) * 512
        if first < count:
            sectors = indices + tl.minimum(first + tl.arange(0, 128) * 4, count - 1)
            tl.inline_asm_elementwise("prefetch.global.L2 [$1]; // $0", "=r,l", [sectors], tl.int32, False, 1)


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
