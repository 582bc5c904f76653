"""Tensors are copied and checked wherever users put them."""

import collections
import dataclasses
import enum
import functools
import logging
import threading
import weakref
from types import SimpleNamespace

import pydantic
import pytest
import torch
from torch import nn
from torch.testing._internal.two_tensor import TwoTensor

from kernelgauge import Case
from kernelgauge.suite import SuiteError
from kernelgauge_runners.measuring.worker.checking import find_difference
from kernelgauge_runners.timers.closures import Closure, Rotation
from kernelgauge_runners.timers.copies import Copies, Inputs
from kernelgauge_runners.timers.eager import EagerCalls
from kernelgauge_runners.timers.workload import call_once, rerun_if_lazy, run_trial

TABLE = {"weight": torch.arange(4.0)}


class Plain:
    def __init__(self, k):
        self.k, self.itself, self.lock, self.log = k, self, threading.Lock(), logging.getLogger("plain")

    def get(self):
        return self.k


class Slotted:
    __slots__ = ("k", "unset")

    def __init__(self, k):
        self.k = k


class Tagged(torch.Tensor):
    pass


class Packed(nn.Parameter):
    def __new__(cls, data, bits):
        made = super().__new__(cls, data, requires_grad=False)
        made.bits = bits
        return made


class Wrapper(torch.Tensor):
    def __new__(cls, k):
        made = torch.Tensor._make_wrapper_subclass(cls, k.shape, dtype=k.dtype)
        made.k = k
        return made

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        raise NotImplementedError(function)


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    k: torch.Tensor


class Settings(pydantic.BaseModel, arbitrary_types_allowed=True):
    k: torch.Tensor


class Dotted(dict):
    __getattr__ = dict.__getitem__


class Delegating:
    def __init__(self, k):
        self.inner = Slotted(k)

    def __getattr__(self, name):
        return getattr(self.inner, name)


class Optimizer(torch.optim.SGD):
    """An optimizer's `__getstate__` knows nothing of a subclass's attributes."""

    def __init__(self, k):
        super().__init__([torch.ones(1)])
        self.k = k


class Bound:
    def __init__(self, k):
        self.k, self.weak = k, weakref.ref(self)
        self.get, self.default = torch.no_grad()(lambda: self.k), lambda me=self: me.k


def module(k):
    made = nn.Module()
    made.register_buffer("k", k)
    return made


def with_attribute(k):
    made = torch.ones(1)
    made.k = k
    return made


def returning_k():
    graph = torch.fx.Graph()
    graph.output(graph.get_attr("k"))
    return graph


HOLDERS = {
    "module": (module, lambda one: one.k),
    "nested module": (lambda k: nn.Sequential(module(k)), lambda one: one[0].k),
    "compiled module": (lambda k: torch.compile(module(k), backend="eager"), lambda one: one.k),
    "parameter": (lambda k: nn.ParameterList([k]), lambda one: one[0].data),
    "object": (Plain, lambda one: one.itself.k),
    "slots": (Slotted, lambda one: one.k),
    "frozen dataclass": (Frozen, lambda one: one.k),
    "named tuple": (collections.namedtuple("Pair", "k v", defaults=[1]), lambda one: one.k),
    "torch's named tuple": (lambda k: torch.return_types.max((k, None)), lambda one: one.values),
    "default dict": (lambda k: collections.defaultdict(list, k=k), lambda one: one["new"] or one["k"]),
    "deque": (lambda k: collections.deque([k], maxlen=1), lambda one: one[one.maxlen - 1]),
    "pydantic": (lambda k: Settings(k=k), lambda one: one.model_copy().k),
    "dict with attributes": (lambda k: Dotted(k=k), lambda one: one.k),
    "delegating": (Delegating, lambda one: one.k),
    "optimizer": (Optimizer, lambda one: one.k),
    "graph module": (lambda k: torch.fx.GraphModule(module(k), returning_k()), lambda one: one()),
    "weak reference": (Bound, lambda one: one.weak().k),
    "own lambda": (Bound, lambda one: one.get()),
    "own default": (Bound, lambda one: one.default()),
    "namespace": (lambda k: SimpleNamespace(k=[k]), lambda one: one.k[0]),
    "method": (lambda k: Plain(k).get, lambda one: one()),
    "partial": (lambda k: functools.partial(dict, k=k), lambda one: one()["k"]),
    "subclass": (lambda k: k.as_subclass(Tagged), lambda one: one),
    "parameter subclass": (lambda k: Packed(k, 4), lambda one: one.data[: one.bits]),
    "traceable wrapper": (lambda k: TwoTensor(k, k.clone()), lambda one: one.a),
    "wrapper": (Wrapper, lambda one: one.k),
    "attribute": (with_attribute, lambda one: one.k),
}


def difference(provider, reference, *args, **options):
    inputs = Inputs(Case(args=args, **options))
    return find_difference(run_trial(provider, inputs, "cpu").outcome, call_once(reference, inputs), inputs)


@pytest.mark.parametrize("kind", HOLDERS)
def test_each_call_has_its_own_memory_and_what_it_writes_is_checked(kind):
    make, find = HOLDERS[kind]
    holder = make(torch.zeros(4))
    copies = Copies(Inputs(Case(args=(holder,))), 3)
    made = [copies.arguments(index).args[0] for index in range(3)]
    assert {type(one) for one in made} == {type(holder)}
    assert len({find(one).data_ptr() for one in [holder, *made]}) == 4

    def writing(value):
        return lambda one: find(one).fill_(value).dim()

    assert difference(writing(1), writing(1), holder) is None
    assert "After the call, args[0]" in difference(writing(7), writing(1), holder)
    assert "After the call, args[0]" in difference(lambda one: 1, writing(1), holder)
    assert "After the call, args[0]" in difference(writing(7), lambda one: 1, holder)
    assert not find(holder).any()


@pytest.mark.parametrize("start", [None, torch.zeros(4), torch.empty(0)])
def test_a_tensor_that_is_put_in_place_of_another_is_checked(start):
    def putting(value):
        return lambda cache: setattr(cache, "k", torch.full((4,), value))

    assert difference(putting(1), putting(1), Slotted(start)) is None
    assert "args[0].k differs" in difference(putting(2), putting(1), Slotted(start))
    assert "args[0].k" in difference(lambda cache: None, putting(1), Slotted(start))


def test_a_sparse_tensor_is_copied_and_checked():
    matrix = torch.eye(3).to_sparse()
    assert difference(lambda a: a.mul_(2).dim(), lambda a: a.mul_(2).dim(), matrix) is None
    assert "args[0] differs" in difference(lambda a: a.dim(), lambda a: a.mul_(2).dim(), matrix)


def test_a_private_workspace_is_the_providers_own_but_private_state_is_not():
    holder = SimpleNamespace(_scratch=torch.zeros(4))
    assert difference(lambda one: one._scratch.fill_(7).dim(), lambda one: 1, holder) is None
    assert "_scratch differs" in difference(lambda one: 1, lambda one: one._scratch.fill_(7).dim(), holder)


def test_the_tensors_in_a_returned_object_are_compared():
    assert "The result.k differs" in difference(lambda: Plain(torch.ones(2)), lambda: Plain(torch.zeros(2)))


def test_handles_and_settings_are_passed_as_they_are():
    class Owner:
        k = None

        def __del__(self):
            pass

    class Backend:
        def __init__(self):
            self.name = "flash"

    given = (Owner(), Backend(), enum.Enum("Kind", "A").A, torch.Generator(), torch.ops.aten.add.Tensor, print, torch)
    copied = Copies(Inputs(Case(args=given))).arguments().args
    assert all(one is other for one, other in zip(given, copied, strict=True))


def test_a_tensor_that_cannot_be_copied_is_named():
    class Stubborn(TwoTensor):
        def __tensor_unflatten__(*_):
            raise TypeError("no Stubborn can be made")

    with pytest.raises(SuiteError, match="copying fails: no Stubborn"):
        call_once(print, Inputs(Case(args=(Stubborn(torch.ones(1), torch.ones(1)),))))


@pytest.mark.parametrize("way", ["method", "wrapper", "forward"])
def test_each_copy_of_a_compiled_module_runs_the_one_compiled_graph_on_its_own_weights(way):
    graphs, weights = [], []

    def backend(graph, _inputs):
        graphs.append(graph)
        return lambda *inputs: weights.extend(one for one in inputs if one.dim() == 2) or graph(*inputs)

    class Block(nn.Linear):
        def forward(self, x):
            return super().forward(x).relu()

    torch.compiler.reset()
    layer = Block(2, 2)
    if way == "method":
        layer.compile(backend=backend)
    elif way == "wrapper":
        layer = torch.compile(nn.Linear(2, 2), backend=backend)
    else:
        layer.forward = torch.compile(layer.forward, backend=backend)
    copies = Copies(Inputs(Case(args=(layer,))), 3)
    for index in range(3):
        copies.arguments(index).args[0](torch.ones(2))
    assert (len(graphs), len({one.data_ptr() for one in [*weights, layer.weight]})) == (1, 4)


def test_what_a_module_returned_is_copied_and_checked_like_any_tensor():
    hidden = nn.Linear(2, 4)(torch.ones(2))
    assert difference(lambda x: x.mul_(2), lambda x: x.mul_(2), hidden) is None
    assert "The result differs" in difference(lambda x: x.mul_(3), lambda x: x.mul_(2), hidden)
    assert run_trial(torch.neg, Inputs(Case(args=(hidden,))), "cpu").workload.closure.tensors == {}


def test_a_generator_gives_the_provider_the_numbers_that_the_reference_gets():
    def draw(count):
        return lambda generator: torch.rand(count, generator=generator)[-4:]

    assert difference(draw(4), draw(4), torch.Generator()) is None
    assert "The result differs" in difference(draw(8), draw(4), torch.Generator())


def test_a_step_that_is_smaller_than_the_tolerance_must_still_be_taken():
    def step(size):
        return lambda weights: weights.sub_(size).dim()

    assert difference(step(1.1e-5), step(1e-5), torch.ones(64)) is None
    assert "leaves args[0] as it was" in difference(torch.Tensor.dim, step(1e-5), torch.ones(64))


@pytest.mark.filterwarnings("ignore:.*quantized tensor creation")
@pytest.mark.parametrize(
    "make",
    [
        lambda k: TwoTensor(torch.ones(4), k),
        Wrapper,
        lambda k: torch.quantize_per_tensor(k, 0.1, 0, torch.qint8),
        lambda k: torch.nested.nested_tensor([k, k[:2]], layout=torch.jagged),
        lambda k: k.byte().view(torch.float4_e2m1fn_x2),
        lambda k: k.byte().view(torch.uint4),
        lambda k: Plain(k if k[0] == 1 else None),
    ],
)
def test_a_result_is_compared_in_whatever_form_it_has(make):
    assert difference(make, make, torch.ones(4)) is None
    assert "The result" in difference(lambda k: make(2 * k), make, torch.ones(4))


def test_every_timed_call_starts_from_the_cases_state():
    seen = []

    def append(cache):
        seen.append((cache.length, float(cache.k.sum())))
        cache.k[cache.length] = 1
        cache.length += 1

    calls = EagerCalls(
        run_trial(append, Inputs(Case(args=(SimpleNamespace(k=torch.zeros(2), length=0),))), "cpu").workload, 2
    )
    for _ in range(3):
        calls.restore()
        calls.replay()
    assert seen == [(0, 0)] * 7


def test_what_a_first_call_sets_up_is_not_timed():
    made = []

    def lookup(layer):
        if layer.k is None:
            made.append(layer)
            layer.k = torch.ones(4)

    trial = rerun_if_lazy(run_trial(lookup, Inputs(Case(args=(Slotted(None),))), "cpu"), "cpu")
    calls = EagerCalls(trial.workload, 2)
    calls.restore()
    made.clear()
    calls.replay()
    assert made == []


def grow(cache, seen):
    cache.k = torch.ones(4) if cache.k is None else torch.cat([cache.k, torch.ones(4)])
    seen.append(len(cache.k))


def advance(cache, seen):
    cache.k = torch.ones(4) if cache.k is None else cache.k
    cache.length += 4
    seen.append(cache.length)


def fill(cache, seen):
    advance(cache, seen)
    assert cache.length <= 4


def extend_table(cache, seen):
    seen.append(cache.length)
    if cache.length < 4:
        cache.k, cache.length = torch.ones(4), 4


@pytest.mark.parametrize("function", [grow, advance, fill, extend_table])
def test_the_first_call_is_timed_only_where_a_second_would_move_on(function):
    seen, inputs = [], Inputs(Case(args=(SimpleNamespace(k=None, length=0),)))
    calls = EagerCalls(rerun_if_lazy(run_trial(lambda cache: function(cache, seen), inputs, "cpu"), "cpu").workload, 2)
    calls.restore()
    seen.clear()
    calls.replay()
    assert seen == [4, 4]


def from_a_global():
    return TABLE["weight"]


@functools.cache
def cached():
    return torch.arange(4.0)


def closing_over(weight):
    return lambda: weight


class Holder:
    weight = torch.arange(4.0)

    def __call__(self):
        return self.weight


with torch.inference_mode():
    FOR_INFERENCE = torch.arange(4.0)


@pytest.mark.parametrize(
    "function",
    [
        from_a_global,
        lambda: from_a_global(),
        cached,
        Holder(),
        closing_over(torch.arange(4.0)),
        closing_over(nn.Parameter(torch.arange(4.0))),
        closing_over(torch.arange(4.0).as_subclass(Tagged)),
        closing_over(FOR_INFERENCE),
        lambda weight=torch.arange(8.0)[:4]: weight,  # noqa: B008
        functools.partial(lambda weight: weight, torch.arange(4.0)),
        Plain(torch.arange(4.0)).get,
        torch.no_grad()(closing_over(torch.arange(4.0))),
        "compiled",  # not here, where each collection would import Dynamo for it
    ],
)
def test_a_tensor_that_is_no_argument_gets_other_memory_for_each_call(function):
    if function == "compiled":
        function = torch.compile(closing_over(torch.arange(4.0)), backend="eager")
    own = function().data_ptr()
    rotation = Rotation(Closure({"provider": function}), 3, 2**20)
    addresses = []
    for call in rotation.each([function] * 3):
        addresses.append(call().data_ptr())
        assert call().tolist() == [0, 1, 2, 3]
    assert len(set(addresses)) == 3
    assert addresses[-1] == function().data_ptr() == own


def test_a_closures_weights_count_as_traffic():
    weight = torch.empty(10**7)
    assert run_trial(lambda: weight[:1], Inputs(Case(bytes_moved=4 * 10**7)), "cpu").workload.calls == 5


def test_the_globals_that_an_arguments_class_reads_are_found():
    class Rotary(nn.Module):
        def forward(self):
            return from_a_global()

    closure = run_trial(lambda layer: layer(), Inputs(Case(args=(Rotary(),))), "cpu").workload.closure
    assert list(closure.tensors) == ["TABLE['weight']"]
