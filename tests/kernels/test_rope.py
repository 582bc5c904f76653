import itertools
from typing import NamedTuple

import pytest
import torch

from kernelgauge_kernels.rope.suite import make_cos_sin_cache
from tests.kernels import exact
from tests.kernels.backends import FLOATS, HALVES, margins_are_intact


class Shape(NamedTuple):
    batch: int
    seq_len: int
    q_heads: int
    k_heads: int
    head_dim: int
    rotary_dim: int
    is_neox: bool
    pdl: bool
    kv_write: bool
    dtype: torch.dtype


def label(shape):
    return "-".join(map(str, shape))


BOTH = [False, True]
MATRIX = [
    shape
    for shape in itertools.starmap(
        Shape, itertools.product([1, 8], [1, 512], [1, 16], [1, 16], [64, 512], [64, 128], BOTH, BOTH, BOTH, FLOATS)
    )
    if shape.rotary_dim <= shape.head_dim and (shape.kv_write or not shape.pdl)
]


def check(backend, shape, index_type=torch.int64):
    """q, k and v are slices of one packed tensor."""
    tokens, head_dim, device = shape.batch * shape.seq_len, shape.head_dim, backend.device
    widths = [heads * head_dim for heads in (shape.q_heads, shape.k_heads, shape.k_heads)]
    packed = backend.poisoned(tokens, sum(widths), dtype=shape.dtype)
    q, k, v = packed.copy_(backend.randn(*packed.shape, dtype=shape.dtype)).split(widths, dim=1)
    old_q, old_k, old_v = packed.clone().split(widths, dim=1)
    positions = torch.randint(1, 700, (tokens,), dtype=index_type, device=device)
    cache = make_cos_sin_cache(700, shape.rotary_dim, device)
    buffers = [backend.poisoned(tokens + 5, widths[1], dtype=shape.dtype) for _ in range(2)]
    slots, unused = torch.randperm(tokens + 5, dtype=index_type, device=device).split([tokens, 5])
    kv = (v, *buffers, slots) if shape.kv_write else ()

    backend.call("rope", "rope", positions, q, k, head_dim, cache, shape.is_neox, *kv, pdl=shape.pdl)

    for new, old in ((q, old_q), (k, old_k)):
        backend.assert_rounded(new, exact.rope(positions, old, head_dim, cache, shape.is_neox))
    assert torch.equal(v, old_v)
    assert margins_are_intact(packed)
    if shape.kv_write:
        for buffer, source in zip(buffers, (k, v), strict=True):
            assert torch.equal(buffer[slots], source)
            assert buffer[unused].isnan().all()
            assert margins_are_intact(buffer)


def test_the_matrix_is_whole():
    assert len(MATRIX) == 864


@pytest.mark.gpu
@pytest.mark.parametrize("shape", MATRIX, ids=label)
def test_whole_matrix(gpu, shape):
    check(gpu, shape)


@pytest.mark.parametrize("shape", [shape for shape in MATRIX if shape.seq_len == 1][::7], ids=label)
def test_sample_of_the_matrix(interpreter, shape):
    check(interpreter, shape)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize("is_neox", BOTH)
@pytest.mark.parametrize(
    "sizes", [(3, 5, 3, 80, 20), (2, 2, 37, 96, 96), (7, 3, 1, 7, 2), (0, 4, 2, 64, 64), (2, 28, 4, 128, 64)], ids=str
)
@pytest.mark.parametrize("kv_write", BOTH)
def test_odd_sizes_and_32_bit_indices(backend, sizes, is_neox, kv_write, dtype):
    check(backend, Shape(1, *sizes, is_neox, True, kv_write, dtype), torch.int32)


@pytest.mark.parametrize("is_neox", BOTH)
def test_every_tensor_has_a_row_stride_of_its_own(backend, is_neox):
    def rows(count, width, gap):
        return backend.poisoned(count, width + gap, dtype=torch.float16)[:, :width]

    q, k, v = rows(5, 128, 16), rows(5, 64, 32), rows(5, 64, 48)
    k_buffer, v_buffer = rows(7, 64, 64), rows(7, 64, 0)
    old_q, old_k, _ = (x.copy_(backend.randn(*x.shape, dtype=x.dtype)).clone() for x in (q, k, v))
    positions, slots = backend.ints([9, 1, 4, 7, 2]), backend.ints([6, 2, 0, 5, 3])
    cache = make_cos_sin_cache(10, 16, backend.device)

    backend.call("rope", "rope", positions, q, k, 32, cache, is_neox, v, k_buffer, v_buffer, slots)

    backend.assert_rounded(q, exact.rope(positions, old_q, 32, cache, is_neox))
    backend.assert_rounded(k, exact.rope(positions, old_k, 32, cache, is_neox))
    assert torch.equal(k_buffer[slots], k)
    assert torch.equal(v_buffer[slots], v)


def test_the_cache_holds_cosines_and_then_sines():
    angles = torch.tensor([3.0, 0.03])
    torch.testing.assert_close(make_cos_sin_cache(4, 4, "cpu")[3], torch.cat([angles.cos(), angles.sin()]))
