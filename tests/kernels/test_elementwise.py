import pytest
import torch

from tests.kernels import exact
from tests.kernels.backends import FLOATS, HALVES, margins_are_intact

SHAPES = [(1, 1), (3, 1001), (2, 32000), (0, 64)]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_relu2_matches_float64(backend, dtype, shape):
    x, out = backend.randn(*shape, dtype=dtype), backend.poisoned(*shape, dtype=dtype)
    expected = exact.relu2(x)
    backend.call("relu2", "relu2", x, out)
    backend.assert_rounded(out, expected)
    assert margins_are_intact(out)


def test_relu2_keeps_nan_and_overflows_as_torch_does(backend):
    x = torch.tensor([torch.nan, -torch.inf, torch.inf, 256, -256, 16], dtype=torch.float16, device=backend.device)
    expected = x.new_tensor([torch.nan, 0, torch.inf, torch.inf, 0, 256])
    torch.testing.assert_close(backend.call("relu2", "relu2", x), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_penalties_match_float64(backend, dtype, shape):
    logits, out = backend.randn(*shape, dtype=dtype), backend.poisoned(*shape, dtype=dtype)
    penalties = torch.empty_like(logits).uniform_(0.1, 3)
    expected = exact.scaling_penalties(logits, penalties)
    backend.call("penalties", "scaling_penalties", logits, penalties, out)
    backend.assert_rounded(out, expected)
    assert margins_are_intact(out)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_penalties_keep_masked_logits_and_multiply_zero(backend, dtype):
    logits = torch.tensor([[-torch.inf, 0, 4, -4]], dtype=dtype, device=backend.device)
    result = backend.call("penalties", "scaling_penalties", logits, logits.new_tensor([[2, 0, 2, 2]]))
    assert result.tolist() == [[-torch.inf, 0, 2, -8]]
