import math

import numpy as np
import pytest
import torch

from kernelgauge import Case
from kernelgauge_runners.measuring.worker import checking
from kernelgauge_runners.timers.copies import Inputs
from kernelgauge_runners.timers.workload import call_once

X = torch.linspace(-4, 4, 1001, dtype=torch.float64)
FLOATS = [torch.float8_e4m3fn, torch.float8_e5m2, torch.bfloat16, torch.float16, torch.float32, torch.float64]


def difference(provider, reference, *args, **options):
    inputs = Inputs(Case(args=args, **options))
    return checking.find_difference(call_once(provider, inputs), call_once(reference, inputs), inputs)


def returning(actual, expected, **options):
    return difference(lambda: actual, lambda: expected, **options)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_rounded_float64_reference_passes_even_with_no_tolerance(dtype):
    assert returning(X.to(dtype), X, rtol=0, atol=0) is None
    assert "differs" in returning((X * 2).to(dtype), X)


def test_zeros_do_not_pass_for_small_values():
    probabilities = torch.full((32_000,), 1 / 32_000)
    assert "in 32,000 of 32,000" in returning(torch.zeros(32_000, dtype=torch.bfloat16), probabilities)


def test_a_huge_mask_value_does_not_loosen_the_check():
    assert "in 1 of 2" in returning(torch.tensor([-1e30, 2.0]), torch.tensor([-1e30, 1.0]))


def test_the_cases_tolerances_are_used():
    assert returning(X + 0.4, X, atol=0.5) is None
    assert returning(X * 1.05, X, rtol=0.1, atol=0) is None
    assert returning(torch.tensor([4]), torch.tensor([5]), atol=1) is None


@pytest.mark.parametrize(
    ("actual", "expected", "problem"),
    [
        (torch.tensor([math.nan]), torch.tensor([1.0]), "at [0] it is nan, not 1"),
        (torch.tensor([math.inf]), torch.tensor([-math.inf]), "it is inf, not -inf"),
        (torch.tensor([[1, 2], [3, 5]]), torch.tensor([[1, 2], [3, 4]]), "at [1, 1] it is 5, not 4"),
        (torch.tensor([2**60 + 1]), torch.tensor([2**60]), "in 1 of 1"),
        (torch.tensor(True), torch.tensor(False), "in 1 of 1"),
        (torch.tensor([1j]), torch.tensor([2j]), "in 1 of 1"),
        (torch.zeros(1, 3), torch.zeros(3), "shape [1, 3], but the reference's has [3]"),
        (None, X, "returns None, but the reference returns Tensor"),
        ((X,), (X, X), "returns [0] Tensor, but"),
        ({"scale": 1.0}, {"scale": 2.0}, "The result['scale'] differs"),
        (object(), X, "is a object"),
        ("a", "b", "is 'a'"),
    ],
)
def test_a_difference_is_named(actual, expected, problem):
    assert problem in returning(actual, expected)


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (torch.tensor([math.nan, -math.inf]), torch.tensor([math.nan, -math.inf])),
        (torch.tensor([math.inf], dtype=torch.float16), torch.tensor([1e6])),
        (torch.tensor([3], dtype=torch.int32), torch.tensor([3])),
        (torch.empty(0, 3), torch.empty(0, 3, dtype=torch.float64)),
        ([X, 2], (X.numpy(), np.int64(2))),
        (X.float(), X.bfloat16()),
        (torch.eye(2).to_sparse(), torch.eye(2)),
    ],
)
def test_the_same_values_agree(actual, expected):
    assert returning(actual, expected) is None


def test_every_chunk_is_compared(monkeypatch):
    monkeypatch.setattr(checking, "_CHUNK", 100)
    wrong = X.clone()
    wrong[[450, 1000]] = 9
    assert "in 2 of 1,001 elements: at [450]" in returning(wrong, X)


def test_a_keyword_output_is_compared():
    options = {"kwargs": {"out": torch.zeros_like(X)}}
    assert difference(lambda x, out: out.copy_(x).dim(), lambda x, out: out.add_(x).dim(), X, **options) is None
    problem = difference(lambda x, out: 1, lambda x, out: out.add_(x).dim(), X, **options)
    assert problem.startswith("After the call, kwargs['out'] differs")


def test_the_gradients_that_a_backward_pass_leaves_are_compared():
    def backward(x):
        x.square().sum().backward()

    def gradients(provider, reference=backward):
        inputs = Inputs(Case(args=(X.clone().requires_grad_(), 1)))
        outcomes = [call_once(lambda x, _, function=one: function(x), inputs) for one in (provider, reference)]
        return checking.find_difference(*outcomes, inputs)

    assert gradients(lambda x: x.backward(2 * X)) is None
    assert gradients(lambda x: x.backward(X)).startswith("After the call, args[0].grad differs")
    assert gradients(lambda x: None).startswith("After the call, args[0].grad is a NoneType")
    assert gradients(lambda x: 2 * x, lambda x: backward(x) or x.grad) is None


def test_a_returned_tensor_stands_for_a_missing_gradient_only_if_it_has_its_values():
    def with_backward(x):
        (y := x.sin()).backward(torch.ones_like(x))
        return y

    problem = difference(torch.sin, with_backward, X.clone().requires_grad_())
    assert problem.startswith("After the call, args[0].grad is a NoneType")


def test_the_unwritten_zeros_of_a_cache_do_not_tighten_the_check():
    def append(error):
        return lambda cache: cache[7].copy_(X + error).dim()

    cache = torch.zeros(500, 1001, dtype=torch.bfloat16)
    assert difference(append(0.01), append(0), cache) is None
    assert "args[0] differs" in difference(append(0.1), append(0), cache)


class Scaled(torch.Tensor):
    pass


class Box:
    def __init__(self, **attributes):
        vars(self).update(attributes)


def scaled(**attributes):
    made = X.as_subclass(Scaled)
    vars(made).update(attributes)
    return made


@pytest.mark.parametrize(("make", "name"), [(scaled, "scale"), (Box, "data"), (Box, "_data")])
def test_the_tensors_within_a_result_are_compared(make, name):
    assert returning(make(**{name: X}), make(**{name: X.clone()})) is None
    assert f"The result.{name} differs" in returning(make(**{name: 0 * X}), make(**{name: X}))
    assert f"The result.{name} is a NoneType" in returning(make(), make(**{name: X}))


@pytest.mark.parametrize("make", [scaled, Box])
def test_a_results_private_workspace_is_not_compared(make):
    assert returning(make(scale=X, _workspace=0 * X), make(scale=X, _workspace=X)) is None
