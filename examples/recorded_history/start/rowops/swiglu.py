import torch
import triton
import triton.language as tl


@triton.jit
def swiglu_kernel(x, out, hidden, TILE: tl.constexpr):
    row = tl.program_id(1).to(tl.int64)
    columns = tl.program_id(0) * TILE + tl.arange(0, TILE)
    inside = columns < hidden
    gate = tl.load(x + row * 2 * hidden + columns, inside).to(tl.float32)
    up = tl.load(x + (row * 2 + 1) * hidden + columns, inside).to(tl.float32)
    tl.store(out + row * hidden + columns, gate * tl.sigmoid(gate) * up, inside)


def swiglu(x):
    tokens, hidden = x.shape[0], x.shape[1] // 2
    out = torch.empty(tokens, hidden, dtype=x.dtype, device=x.device)
    tile = 1024
    swiglu_kernel[(triton.cdiv(hidden, tile), tokens)](x, out, hidden, TILE=tile, num_warps=4)
    return out
