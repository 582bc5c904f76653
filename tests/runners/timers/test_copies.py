from dataclasses import dataclass
from typing import NamedTuple

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kernelgauge import Case
from kernelgauge_runners.timers.copies import Copies, Inputs
from kernelgauge_runners.timers.workload import Workload, run_trial


@given(
    shape=st.lists(st.integers(1, 4), min_size=1, max_size=3),
    strides=st.lists(st.integers(0, 7), min_size=3, max_size=3),
    offset=st.integers(0, 9),
    dtype=st.sampled_from([torch.uint8, torch.bfloat16, torch.float32, torch.int64]),
)
def test_any_view_keeps_its_layout_and_values(shape, strides, offset, dtype):
    view = torch.arange(75).to(dtype).as_strided(shape, strides[: len(shape)], offset)
    made = Copies(Inputs(Case(args=(view,))), 3)
    copies = [made.arguments(index).args[0] for index in range(3)]
    for copy in copies:
        assert (copy.stride(), copy.storage_offset(), copy.dtype) == (view.stride(), offset, dtype)
        assert copy.data_ptr() % 64 == view.data_ptr() % 64
        assert torch.equal(copy, view)
    assert len({tensor.data_ptr() for tensor in (view, *copies)}) == 4


def test_writes_are_found_shown_through_other_views_and_undone():
    whole, weight = torch.zeros(4, 6), torch.full((3,), float("nan"))
    copies = Copies(Inputs(Case(args=(whole[:, :2], whole), kwargs={"weight": weight})), 2)
    assert not copies.written()
    copies.arguments(0).args[0].fill_(1)
    assert [float(copies.arguments(index).args[1].sum()) for index in (0, 1)] == [8, 0]
    assert len(copies.written()) == 1
    copies.restore(copies.written())
    assert not copies.written()
    assert whole.sum() == 0


def test_tensors_are_found_in_containers_and_the_rest_is_passed_as_it_is():
    class Pair(NamedTuple):
        first: torch.Tensor
        second: object

    @dataclass(frozen=True)
    class Batch:
        pair: Pair

    x, handle = torch.ones(2, requires_grad=True), object()
    batch, mapping = Copies(Inputs(Case(args=(Batch(Pair(x, handle)), {"x": [x]})))).arguments().args
    assert batch.pair.first is mapping["x"][0] is not x
    assert batch.pair.first.requires_grad
    assert batch.pair.second is handle


def test_only_new_tensors_count_as_output():
    inputs = Inputs(Case(args=(torch.zeros(10),)))
    assert run_trial(lambda x: (x[2:], x[:5] + 1), inputs, "cpu").workload.output_bytes == 20


@pytest.mark.parametrize(
    ("output_bytes", "bytes_moved", "calls"),
    [(0, None, 32), (20 * 10**6, None, 10), (10**9, None, 2), (10**8, 1000, 32), (2**30, 1000, 4), (10**10, None, 1)],
)
def test_the_number_of_calls_follows_from_sizes(output_bytes, bytes_moved, calls):
    assert Workload(print, Inputs(Case(bytes_moved=bytes_moved)), frozenset(), output_bytes).calls == calls
