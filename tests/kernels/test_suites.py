import importlib.util
import subprocess
import sys

import pytest
import torch

from kernelgauge.document.cells import Cell
from kernelgauge.suite import Skip
from kernelgauge_kernels import SUITES
from tests.kernels.suites import OURS, benchmark_called, difference_from_reference

CASES = {
    "qknorm": 448,
    "rope": 144,
    "silu_and_mul": 60,
    "gelu_and_mul": 60,
    "gelu_tanh_and_mul": 60,
    "activation_filter": 90,
    "relu2": 60,
    "scaling_penalties": 84,
    "ep_moe_silu_and_mul": 108,
}
QUICK = [cell for name in SUITES for cell in benchmark_called(name).cells(quick=True)]


def small(providers):
    """The quick cells, with few enough rows for the interpreter."""
    limits = {"batch_size": 16, "seq_len": 2}
    cells = [
        Cell(cell.benchmark, cell.params | {k: min(v, limits[k]) for k, v in cell.params.items() if k in limits}, name)
        for cell in QUICK
        if (name := cell.provider) in providers
    ]
    return pytest.mark.parametrize("cell", cells, ids=str)


def case_of(name, provider="triton", **params):
    return benchmark_called(name).make_case(Cell(name, params, provider), "cpu")


def test_the_matrices_are_whole():
    assert {name: len(list(benchmark_called(name).points())) for name in SUITES} == CASES


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("qknorm", {"head_dim": {128}, "gqa": {4}, "num_kv_heads": {1}, "batch_size": {16}}),
        ("rope", {"batch_size": {8}, "seq_len": {256}, "head_dim": {64}, "rotary_dim": {64}}),
        ("silu_and_mul", {"dim": {4096}, "batch_size": {8, 512}}),
        ("relu2", {"dim": {4096}, "batch_size": {8, 512}}),
        ("activation_filter", {"op": {"silu", "gelu"}, "dim": {4096}, "batch_size": {1024}, "skip_ratio": {0.25}}),
    ],
)
def test_quick_values(name, values):
    points = list(benchmark_called(name).points(quick=True))
    assert {axis: {point[axis] for point in points} for axis in values} == values


@pytest.mark.parametrize("name", SUITES)
def test_quick_cases_belong_to_the_full_matrix(name):
    full = list(benchmark_called(name).points())
    assert all(point in full for point in benchmark_called(name).points(quick=True))


def test_listing_needs_no_triton_and_the_index_no_torch():
    program = """
import importlib, sys
sys.modules["triton"] = None
from kernelgauge_kernels import SUITES
assert "torch" not in sys.modules
print(sum(len(list(getattr(importlib.import_module(module), name).points())) for name, module in SUITES.items()))
"""
    assert int(subprocess.check_output([sys.executable, "-c", program])) == sum(CASES.values())


@small(["torch"])
def test_eager_agrees_with_the_reference(cell):
    assert difference_from_reference(cell, "cpu") is None


@small(OURS)
def test_our_provider_agrees_with_the_reference_in_the_interpreter(interpreter, cell):
    assert interpreter.process.submit(difference_from_reference, cell, "cpu").result() is None


@small(["torch"])
def test_a_provider_that_does_nothing_is_caught(cell):
    benchmark = benchmark_called(cell.benchmark)
    returned = benchmark.reference(*benchmark.make_case(cell, "cpu").args)
    nothing = None if returned is None else torch.zeros_like(returned)
    assert "differs from the reference" in difference_from_reference(cell, "cpu", lambda *args: nothing)


@pytest.mark.gpu
@pytest.mark.parametrize("cell", QUICK, ids=str)
def test_every_installed_provider_agrees_with_the_reference(cell):
    for package in benchmark_called(cell.benchmark).providers[cell.provider].requires:
        if importlib.util.find_spec(package) is None:
            pytest.skip(f"{package} is not installed")
    try:
        assert difference_from_reference(cell, "cuda") is None
    except Skip as reason:
        pytest.skip(str(reason))


def test_normalising_again_and_again_does_not_wear_the_inputs_away():
    case = case_of("qknorm", head_dim=128, gqa=4, num_kv_heads=1, batch_size=2)
    for _ in range(200):
        benchmark_called("qknorm").reference(*case.args)
    assert case.args[0].abs().float().median() > 0.5


@pytest.mark.parametrize(
    ("name", "params", "elements"),
    [
        ("qknorm", {"head_dim": 128, "gqa": 4, "num_kv_heads": 2, "batch_size": 3}, 2 * 3 * 10 * 128 + 2 * 128),
        ("silu_and_mul", {"dim": 1024, "batch_size": 5}, 3 * 5 * 1024),
        ("gelu_and_mul", {"dim": 1024, "batch_size": 5}, 3 * 5 * 1024),
        ("gelu_tanh_and_mul", {"dim": 1024, "batch_size": 5}, 3 * 5 * 1024),
        ("relu2", {"dim": 1024, "batch_size": 5}, 2 * 5 * 1024),
        ("scaling_penalties", {"vocab_size": 1024, "batch_size": 5}, 3 * 5 * 1024),
    ],
)
def test_bytes_moved_count_each_read_and_write_once(name, params, elements):
    assert case_of(name, **params).bytes_moved == 2 * elements


def test_each_filter_provider_is_credited_with_its_own_bytes():
    params = {"op": "silu", "dim": 1024, "batch_size": 64, "skip_ratio": 0.25}
    filtered = case_of("activation_filter", "filtered", **params)
    assert (filtered.args[3] == -1).sum() == 16
    assert filtered.bytes_moved == 3 * 2 * 48 * 1024 + 4 * 64
    assert case_of("activation_filter", "unfiltered", **params).bytes_moved == 3 * 2 * 64 * 1024


def test_ep_moe_has_rows_on_both_sides_of_the_range_and_counts_only_the_rest():
    case = case_of("ep_moe_silu_and_mul", batch_size=64, hidden_size=1024, block_size=128)
    _, _, ids, scales, first, last = case.args
    assert (int((ids < first).sum()), int((ids > last).sum())) == (4, 4)
    assert scales.min() >= 0.5
    assert case.bytes_moved == 3 * 2 * 56 * 512 + 4 * 64 + 4 * 14


@pytest.mark.parametrize(("kv_write", "extra"), [(False, 0), (True, 2 * 8 * 16 * (4 * 512 - 128) + 8 * 8)])
def test_rope_counts_only_the_rotated_part_and_never_sits_at_position_zero(kv_write, extra):
    case = case_of("rope", head_dim=512, rotary_dim=128, is_neox=True, batch_size=8, seq_len=1, kv_write=kv_write)
    assert case.args[0].min() > 0
    assert case.bytes_moved == 2 * 2 * 8 * 32 * 128 + 8 * 8 + 4 * 128 + extra
