import pytest
import torch

from tests.kernels import exact
from tests.kernels.backends import HALVES, margins_are_intact

FIRST, LAST = 3, 6


def run(backend, rows, dim, dtype, *, out_dtype=None, scaled=True, block_size=512):
    gateup, out = backend.randn(rows, 2 * dim, dtype=dtype), backend.poisoned(rows, dim, dtype=out_dtype or dtype)
    ids = backend.ints(([3, 2, 6, 7, -1, 4, 5, 2**31 - 1, -(2**31)] * rows)[:rows])
    scales = torch.tensor([0.3, 1.7, 0.9, 4.1], device=backend.device) if scaled else None
    backend.call("ep_moe", "ep_moe_silu_and_mul", gateup, out, ids, scales, FIRST, LAST, block_size)
    assert margins_are_intact(out)
    return out, (gateup, ids, scales, FIRST, LAST)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize("scaled", [True, False])
@pytest.mark.parametrize(
    ("rows", "dim", "block_size"),
    [(1, 1, 128), (19, 77, 32), (11, 1536, 256), (9, 1000, 512), (3, 80, 8192), (0, 8, 8)],
)
def test_computes_local_rows_and_leaves_the_others(backend, dtype, scaled, rows, dim, block_size):
    out, inputs = run(backend, rows, dim, dtype, scaled=scaled, block_size=block_size)
    backend.assert_rounded(out, exact.ep_moe_silu_and_mul(*inputs), roundings=4)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize("out_dtype", [None, torch.float32], ids=str)
def test_rounds_after_every_step(backend, dtype, out_dtype):
    out, inputs = run(backend, 18, 512, dtype, out_dtype=out_dtype)
    local = ~out.isnan()
    same = out.double()[local] == exact.ep_moe_silu_and_mul(*inputs, rounded_to=dtype)[local]
    # Rounding once agrees on about half. The rest here is float32's exponential next to a tie.
    assert same.double().mean() > 0.995
