import copy

import pytest
import torch
from torch import nn

from kernelgauge import Case
from kernelgauge.suite import SuiteError
from kernelgauge_runners.timers.copies import Inputs
from kernelgauge_runners.timers.eager import EagerCalls
from kernelgauge_runners.timers.workload import run_trial
from tests.runners.timers.test_arguments import difference

PASSES = ["backward", "forward+backward"]


def square(factor=2, log=None, in_place=False):
    log = [] if log is None else log

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            log.append("forward")
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, gradient):
            log.append("backward")
            (x,) = ctx.saved_tensors
            return x.data.mul_(gradient.mul_(factor)) if in_place else factor * x * gradient

    return Square.apply


def eager_calls(function, *args, **options):
    return EagerCalls(run_trial(function, Inputs(Case(args=args, **options)), "cpu").workload, 2)


@pytest.mark.parametrize("passes", PASSES)
@pytest.mark.parametrize("scale", [None, 0.1])
def test_gradients_are_checked_against_those_of_a_wider_reference(passes, scale):
    x = torch.randn(64, dtype=torch.bfloat16, requires_grad=True)
    x = x * scale if scale else x  # no leaf any more
    for provider, problem in [(square(), None), (square(in_place=True), None), (square(3), "args[0].grad differs")]:
        found = difference(provider, lambda x: x.double() ** 2, x, passes=passes)
        assert problem in found if problem else found is None


def test_a_modules_gradients_are_checked_with_room_for_the_rounding_of_a_long_sum():
    torch.manual_seed(0)
    block = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 32)).bfloat16()
    x = torch.randn(2048, 32, dtype=torch.bfloat16)

    def wide(block, x):
        weights = {name: weight.float() for name, weight in block.named_parameters()}
        return torch.func.functional_call(block, weights, x.float())

    def drops_rows(block, x):
        return torch.cat([block(x[:-64]), block(x[-64:]).detach()])

    assert difference(lambda block, x: block(x), wide, block, x, passes="backward") is None
    assert "args[0].0.weight.grad differs" in difference(drops_rows, wide, block, x, passes="backward")


@pytest.mark.parametrize(
    ("passes", "timed"), [("backward", ["backward"]), ("forward+backward", ["forward", "backward"])]
)
def test_only_the_passes_that_are_asked_for_are_timed(passes, timed):
    log = []
    calls = eager_calls(square(log=log), torch.ones(4, requires_grad=True), passes=passes)
    calls.restore()
    log.clear()
    calls.replay()
    assert log == timed * 2


@pytest.mark.parametrize("where", ["argument", "closure", "behind an argument"])
def test_gradients_do_not_add_up(where):
    layer, seen = nn.Linear(2, 1), []

    def train(model):
        seen.append(model.weight.grad)
        model(torch.ones(2)).sum().backward()

    def go_back(loss):
        seen.append(layer.weight.grad)
        loss.backward(retain_graph=True)

    ways = {
        "argument": (train, layer),
        "closure": (lambda: train(layer),),
        "behind an argument": (go_back, layer(torch.ones(2)).sum()),
    }
    if where != "argument":
        layer(torch.ones(2)).sum().backward()  # as a first call does
    calls = eager_calls(*ways[where])
    seen.clear()
    for _ in range(2):
        calls.restore()
        calls.replay()
    assert seen == [None] * 4


def test_a_provider_may_go_back_through_a_graph_that_the_case_has_made():
    x = torch.ones(2, requires_grad=True)
    hidden = x * 2
    out = hidden * 3

    def by_hidden(out, hidden, x):
        return torch.autograd.grad(out, hidden, torch.ones(2), retain_graph=True)[0]

    def go_back(out, x):
        out.backward(torch.ones(2), retain_graph=True)

    assert difference(by_hidden, lambda *_: torch.full((2,), 3.0), out, hidden, x) is None
    assert difference(go_back, go_back, out, x) is None


def test_a_training_step_that_returns_the_right_loss_must_leave_gradients_too():
    def train(layer):
        (loss := layer(torch.ones(2)).sum()).backward()
        return loss

    assert "weight.grad is a NoneType" in difference(lambda layer: layer(torch.ones(2)).sum(), train, nn.Linear(2, 1))


def test_gradients_that_the_provider_itself_asks_for_do_not_add_up():
    seen = []

    def train(x):
        seen.append(x.grad)
        x.requires_grad_().sum().backward()

    calls = eager_calls(train, torch.ones(2))
    for _ in range(2):
        calls.restore()
        calls.replay()
    assert seen == [None] * 5


def test_an_optimizer_steps_the_copy_with_the_gradients_that_the_case_made():
    layer = nn.Linear(2, 1)
    layer(torch.ones(2)).sum().backward()
    before = copy.deepcopy(layer.state_dict())
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1, momentum=0.9)

    def step(layer, optimizer):
        optimizer.step()

    assert difference(step, step, layer, optimizer) is None
    assert "args[0].weight differs" in difference(lambda *_: None, step, layer, optimizer)
    torch.testing.assert_close(layer.state_dict(), before)


def test_a_gradient_that_the_case_has_set_by_hand_is_copied():
    weight = torch.ones(2)
    weight.grad = torch.full((2,), 3.0)
    assert difference(lambda w: w.grad, lambda w: 3 * w, weight) is None


def test_gradients_that_a_closure_only_reads_stay():
    weight = torch.ones(2, requires_grad=True)
    weight.grad = torch.ones(2)
    calls = eager_calls(lambda: weight.grad * 2)
    calls.restore()
    calls.replay()
    assert weight.grad.tolist() == [1, 1]


def test_mistakes_are_named():
    with pytest.raises(SuiteError, match="requires_grad=True"):
        eager_calls(torch.neg, torch.ones(2), passes="backward")
    with pytest.raises(SuiteError, match=r"one of 'forward', 'backward', 'forward\+backward', not 'bwd'"):
        Case(passes="bwd")


@pytest.mark.parametrize(("factor", "is_right"), [(1, True), (1.2, False)])
def test_float32_gradients_under_autocast_have_the_tolerance_of_the_activations(factor, is_right):
    def with_autocast(layer, x):
        layer.weight.register_hook(lambda gradient: factor * gradient)
        with torch.autocast("cpu", torch.bfloat16):
            return layer(x)

    torch.manual_seed(0)
    layer = nn.Linear(8, 256, bias=False)
    nn.init.uniform_(layer.weight, 1, 2)
    found = difference(with_autocast, lambda layer, x: layer(x), layer, torch.rand(256, 8), passes="backward")
    assert found is None if is_right else "weight.grad differs" in found


def test_a_bias_before_a_normalisation_may_have_rounding_errors_for_a_gradient():
    torch.manual_seed(0)
    block, x = nn.Sequential(nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4)), torch.randn(8, 4, 16, 16)
    exact = lambda block, x: block.double()(x.double())  # noqa: E731
    assert difference(lambda block, x: block(x), exact, block, x, passes="backward") is None


def test_the_order_of_a_returned_dict_does_not_matter():
    x = torch.randn(64, requires_grad=True)
    functions = (lambda x: {"b": x.cos(), "a": x.sin()}), (lambda x: {"a": x.sin(), "b": x.cos()})
    assert difference(*functions, x, passes="backward") is None


def test_a_jagged_tensors_gradient_is_checked():
    x = torch.nested.nested_tensor([torch.randn(3, 8), torch.randn(5, 8)], layout=torch.jagged, requires_grad=True)
    assert difference(lambda x: x * x.clone(), torch.square, x, passes="backward") is None
    assert "args[0].grad" in difference(lambda x: x * x.detach(), torch.square, x, passes="backward")


def test_a_gradient_through_several_bfloat16_layers_passes():
    torch.manual_seed(0)
    block = nn.Sequential(*(layer for _ in range(6) for layer in (nn.Linear(256, 256), nn.SiLU()))).bfloat16()
    x = torch.randn(512, 256, dtype=torch.bfloat16)
    functions = (lambda block, x: block(x)), (lambda block, x: block.float()(x.float()))
    assert difference(*functions, block, x, passes="backward") is None
