import math

import pytest
import torch

from tests.kernels import exact
from tests.kernels.backends import FLOATS, HALVES, margins_are_intact

ACTIVATIONS = ["silu", "gelu", "gelu_tanh"]


def run(backend, *args):
    return backend.call("activation", "activation_and_mul", *args)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("shape", [(1,), (3, 7), (2, 5, 96), (3, 4097), (2, 6144), (0, 64)], ids=str)
def test_matches_float64(backend, activation, dtype, shape):
    x = backend.randn(*shape[:-1], 2 * shape[-1], dtype=dtype)
    out, before = backend.poisoned(*shape, dtype=dtype), x.clone()
    run(backend, activation, x, out)
    backend.assert_rounded(out, exact.activation_and_mul(activation, before))
    assert margins_are_intact(out)
    assert torch.equal(x, before)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_every_finite_gate_and_nan(backend, activation, dtype):
    gates = torch.arange(-(2**15), 2**15, device=backend.device).short().view(dtype)
    gates = gates[~gates.isinf()]
    x = torch.cat([gates, torch.ones_like(gates)])
    backend.assert_rounded(run(backend, activation, x), exact.activation_and_mul(activation, x))


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize(("step", "id_type"), [(1, torch.int32), (3, torch.int64), (16, torch.int32)], ids=str)
@pytest.mark.parametrize(("activation", "dim"), [("silu", 40), ("gelu", 2064)])
def test_only_minus_one_skips_a_row(backend, activation, dim, dtype, step, id_type):
    rows = 37
    ids = ([0, -1, -2, 7, -1, -1, 2**31 - 1] * 6)[: math.ceil(rows / step)]
    x, out = backend.randn(rows, 2 * dim, dtype=dtype), backend.poisoned(rows, dim, dtype=dtype).fill_(123)
    expected = exact.activation_and_mul(activation, x)
    expected[[row for row in range(rows) if ids[row // step] == -1]] = 123
    run(backend, activation, x, out, backend.ints(ids, id_type), step)
    backend.assert_rounded(out, expected)
    assert margins_are_intact(out)
