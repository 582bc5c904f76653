import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x, out, hidden: tl.constexpr, TILE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    peak = -float("inf")
    total = 0.0
    for start in range(0, hidden, TILE):
        columns = start + tl.arange(0, TILE)
        logits = tl.load(x + row * hidden + columns, columns < hidden, other=-float("inf")).to(tl.float32)
        higher = tl.maximum(peak, tl.max(logits, 0))
        total = total * tl.exp(peak - higher) + tl.sum(tl.exp(logits - higher), 0)
        peak = higher
    for start in range(0, hidden, TILE):
        columns = start + tl.arange(0, TILE)
        logits = tl.load(x + row * hidden + columns, columns < hidden).to(tl.float32)
        tl.store(out + row * hidden + columns, tl.exp(logits - peak) / total, columns < hidden)


def softmax(x):
    tokens, hidden = x.shape
    out = torch.empty_like(x)
    tile, warps = 1024, 4
    softmax_kernel[(tokens,)](x, out, hidden, TILE=tile, num_warps=warps)
    return out
