import torch
import triton
import triton.language as tl


@triton.jit
def rms_norm_kernel(x, weight, out, hidden, eps, TILE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, TILE)
    inside = columns < hidden
    values = tl.load(x + row * hidden + columns, inside, other=0.0).to(tl.float32)
    weights = tl.load(weight + columns, inside).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values, 0) / hidden + eps)
    tl.store(out + row * hidden + columns, values * scale * weights, inside)


def rms_norm(x, weight):
    tokens, hidden = x.shape
    out = torch.empty_like(x)
    tile = triton.next_power_of_2(hidden)
    warps = 4 if tile <= 2048 else 8
    rms_norm_kernel[(tokens,)](x, weight, out, hidden, 1e-6, TILE=tile, num_warps=warps)
    return out
