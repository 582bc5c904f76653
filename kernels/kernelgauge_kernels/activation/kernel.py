"""Triton kernels for the activations."""

import torch
import triton
import triton.language as tl


@triton.jit
def _gated(x: tl.tensor, out: tl.tensor, DIM: tl.constexpr, BLOCK: tl.constexpr) -> None:
    blocks_per_row = (DIM + BLOCK - 1) // BLOCK
    row = (tl.program_id(0) // blocks_per_row).to(tl.int64)
    columns = tl.program_id(0) % blocks_per_row * BLOCK + tl.arange(0, BLOCK)
    inside = columns < DIM
    gate = tl.load(x + row * 2 * DIM + columns, inside).to(tl.float32)
    up = tl.load(x + row * 2 * DIM + DIM + columns, inside).to(tl.float32)
    tl.store(out + row * DIM + columns, gate * tl.sigmoid(gate) * up, inside)


def silu_and_mul(x: torch.Tensor) -> torch.Tensor:
    dim = x.shape[-1] // 2
    out = x.new_empty(*x.shape[:-1], dim)
    block = 1024
    _gated[(out.numel() // dim * triton.cdiv(dim, block),)](x, out, dim, block)
    return out
