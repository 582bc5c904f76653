from enum import Enum

import numpy as np
import pytest

import kernelgauge as kg
from kernelgauge.document.cells import Cell
from kernelgauge.suite import SuiteError

PROVIDERS = {"first": abs, "second": kg.Provider(build=lambda head_dim: lambda: head_dim)}


@kg.benchmark(providers=PROVIDERS)
@kg.axis("batch_size", np.array([1, 8]), quick=[8])
@kg.axis("head_dim, rotary_dim", [(64, 64), (512, 128)])
def rope(batch_size, device):
    return kg.Case(args=(batch_size, device))


def test_the_top_axis_changes_slowest_and_linked_axes_move_together():
    points = [tuple(params.values()) for params in rope.points()]
    assert points == [(1, 64, 64), (1, 512, 128), (8, 64, 64), (8, 512, 128)]
    assert type(points[0][0]) is int


def test_an_axis_without_quick_values_keeps_all():
    assert [tuple(params.values()) for params in rope.points(quick=True)] == [(8, 64, 64), (8, 512, 128)]


def test_functions_get_what_they_name():
    cell = list(rope.cells())[-1]
    assert rope.make_case(cell, "cpu").args == (8, "cpu")
    assert rope.make_function(cell, "cpu")() == 512


def test_functions_get_values_as_declared_and_cells_hold_plain_ones():
    layout = Enum("Layout", {"packed": "thd"}, type=str).packed

    @kg.benchmark(providers={"a": kg.Provider(build=lambda scale: lambda: scale)})
    @kg.axis("scale", [0.5, 1.0], quick=[2.0])
    @kg.axis("layout", [layout])
    def scaled(scale, layout):
        return kg.Case((scale, layout))

    for cell, scale in ((list(scaled.cells())[1], 1), (next(scaled.cells(quick=True)), 2)):
        assert repr(cell.params) == repr({"scale": scale, "layout": "thd"})
        assert repr(scaled.make_case(cell, "cpu").args) == repr((float(scale), layout))
        assert type(scaled.make_function(cell, "cpu")()) is float


def test_powers_of_two_include_both_ends():
    assert kg.powers_of_two(1, 8) == [1, 2, 4, 8]
    assert kg.powers_of_two(3, 20) == [4, 8, 16]


def test_cell_identity():
    assert Cell("b", {"x": 1024.0, "y": 1}, "") == Cell("b", {"y": 1, "x": 1024}, "")
    assert len({Cell("b", {"x": value}, "") for value in (1, True, "1")}) == 3


@pytest.mark.parametrize(
    ("declare", "cause"),
    [
        (lambda: kg.axis("dim", []), "no values"),
        (lambda: kg.axis("dim", 64), "list of values"),
        (lambda: kg.axis("dim", [64, 64.0]), "twice"),
        (lambda: kg.axis("shape", [(1, 2)]), "finite numbers, text"),
        (lambda: kg.axis("a, b", [(1, 2), (3,)]), "tuple of 2"),
        (lambda: kg.axis("late", [1])(rope), "below @benchmark"),
        (lambda: kg.benchmark(providers={})(lambda: None), "needs providers"),
        (lambda: kg.benchmark(providers={"a": "text"})(lambda: None), "exactly one callable"),
        (lambda: kg.benchmark(providers={"a": abs})(lambda dim: None), "takes dim, but has no axis"),
        (lambda: kg.benchmark(providers={"a": abs})(kg.axis("device", [1])(lambda: None)), "axis called 'device'"),
        (lambda: kg.Provider(abs, requires=[np]), "list of module names"),
        (lambda: kg.Provider(abs, requires=None), "list of module names"),
        (lambda: kg.Case(args=np.zeros(3)), "must be a tuple"),
        (lambda: kg.Case(bytes_moved=-1), "zero or more"),
        (lambda: kg.Case(flops=np.zeros(3).sum), "flops must be a finite number"),
        (lambda: kg.Case(atol="1e-3"), "atol must be a finite number, zero or more, not '1e-3'"),
        (lambda: kg.Case(kwargs=None), "kwargs must be a dict"),
    ],
)
def test_mistakes_are_named(declare, cause):
    with pytest.raises(SuiteError, match=cause):
        declare()
