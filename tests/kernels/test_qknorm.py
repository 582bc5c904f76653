import pytest
import torch

from tests.kernels import exact
from tests.kernels.backends import FLOATS, HALVES


def check(backend, q, k, **options):
    weights = [backend.randn(q.shape[2], dtype=q.dtype) for _ in range(2)]
    eps = options.get("eps", 1e-6)
    expected = [exact.rms_norm(x, weight, eps) for x, weight in zip((q, k), weights, strict=True)]
    backend.call("qknorm", "qknorm", q, k, *weights, **options)
    backend.assert_rounded(q, expected[0])
    backend.assert_rounded(k, expected[1])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("head_dim", [1, 33, 64, 96, 128, 256, 512, 1024])
@pytest.mark.parametrize(("tokens", "q_heads", "k_heads"), [(1, 1, 1), (5, 7, 3), (0, 4, 1), (3, 2, 0), (3, 0, 2)])
def test_slices_of_a_packed_tensor_match_float64(backend, dtype, head_dim, tokens, q_heads, k_heads):
    packed = backend.poisoned(tokens + 1, q_heads + k_heads + 2, head_dim, dtype=dtype)
    q, k, _ = packed[:tokens].split([q_heads, k_heads, 2], dim=1)
    for x in (q, k):
        x.copy_(backend.randn(*x.shape, dtype=dtype))
    check(backend, q, k)
    assert packed[:, -2:].isnan().all()
    assert packed[-1].isnan().all()


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_separate_tensors_with_zero_tiny_and_huge_heads(backend, dtype):
    q, k = backend.randn(9, 8, 128, dtype=dtype), backend.randn(9, 2, 128, dtype=dtype)
    q[0] = 0
    q[1] *= 0.01  # eps decides these
    k[2] *= 5000  # their squares overflow float16
    check(backend, q, k, eps=1e-3)


def test_eps_is_a_millionth_by_default(backend):
    check(backend, *(backend.randn(2, 1, 64, dtype=torch.float32) / 1000 for _ in "qk"))
