"""Stands for your library: a Triton softmax over the last dimension of a contiguous matrix."""

import torch
import triton
import triton.language as tl


@triton.jit
def _softmax_rows(source, target, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    offsets = tl.program_id(0).to(tl.int64) * width + columns
    logits = tl.load(source + offsets, mask=inside, other=-float("inf")).to(tl.float32)
    weights = tl.exp(logits - tl.max(logits, 0))
    tl.store(target + offsets, weights / tl.sum(weights, 0), mask=inside)


def softmax(x: torch.Tensor) -> torch.Tensor:
    rows, width = x.shape
    block = triton.next_power_of_2(width)
    result = torch.empty_like(x)
    _softmax_rows[(rows,)](x, result, width, BLOCK=block, num_warps=4 if block <= 2048 else 8)
    return result
