from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgauge.compare.descriptions import describe_slice, rank_axes

MATRIX = [
    {"batch": batch, "dim": dim, "dtype": dtype, "heads": dim // 128}
    for batch, dim, dtype in product((1, 8, 64, 256, 1024), (1024, 2048, 4096), ("bf16", "fp16", "fp8"))
]


def chosen(test):
    return [index for index, params in enumerate(MATRIX) if test(**params)]


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        (lambda **_: True, "in all 45 cells"),
        (lambda batch, dim, **_: batch >= 256 and dim == 4096, "for batch ≥ 256 and dim = 4096 (6 of 45 cells)"),
        (lambda batch, **_: batch <= 8, "for batch ≤ 8 (18 of 45 cells)"),
        (lambda batch, **_: 8 <= batch <= 64, "for 8 ≤ batch ≤ 64 (18 of 45 cells)"),
        (lambda dim, **_: dim != 2048, "for dim in (1024, 4096) (30 of 45 cells)"),
        (lambda dtype, **_: dtype != "fp8", "for dtype in (bf16, fp16) (30 of 45 cells)"),
        (lambda **p: p == MATRIX[4], "for batch = 1 and dim = 2048 and dtype = fp16 (1 of 45 cells)"),
        (lambda **p: p["batch"] >= 256 or p == MATRIX[0], "mostly for batch ≥ 256 (19 of 45 cells)"),
        (lambda **p: p["dim"] == 4096 and p != MATRIX[-1], "mostly for dim = 4096 (14 of 45 cells)"),
        (lambda **p: p in (MATRIX[0], MATRIX[4], MATRIX[8]), "in some cells with batch = 1 (3 of 45 cells)"),
        (lambda **p: p in MATRIX[::7], "in 7 of 45 cells"),
    ],
)
def test_slices(test, expected):
    assert describe_slice(MATRIX, chosen(test)) == expected


def test_values_that_python_takes_for_equal_and_axes_that_some_cells_lack():
    matrix = [{"x": 1}, {"x": True}, {"x": "a"}, {"x": None}, {"y": 2}]
    described = [describe_slice(matrix, [index]).removesuffix(" (1 of 5 cells)") for index in range(5)]
    assert described == ["for x = 1", "for x = true", "for x = a", "for x = null", "for y = 2"]


def test_axes_are_ranked_by_what_they_explain():
    assert rank_axes(MATRIX, chosen(lambda dtype, batch, **_: dtype == "fp8" and batch > 1))[:2] == ["dtype", "batch"]
    assert rank_axes([{"fixed": 1, "x": 1}, {"fixed": 1, "x": 2}], [0]) == ["x"]


BOXES = st.builds(
    lambda batches, dims: chosen(lambda batch, dim, **_: batch in batches and dim in dims),
    st.sets(st.sampled_from((1, 8, 64, 256, 1024)), min_size=1, max_size=3),
    st.sets(st.sampled_from((1024, 2048, 4096)), min_size=1),
)


@given(BOXES | st.sets(st.integers(0, 44), min_size=1, max_size=44).map(sorted))
def test_a_slice_that_is_stated_without_a_hedge_is_exact(indices):
    text = describe_slice(MATRIX, indices)
    assert f"{len(indices)} of 45 cells" in text
    if text.startswith("for "):
        code = text[4:].rpartition(" (")[0].replace(" = ", " == ").replace("≥", ">=").replace("≤", "<=")
        names = {name: name for name in ("bf16", "fp16", "fp8")}
        assert chosen(lambda **params: eval(code, {**names, **params})) == indices


def test_listed_numbers_rise_whatever_the_order_of_the_matrix():
    assert describe_slice([{"n": 16384}, {"n": 4096}, {"n": 8192}], [0, 1]) == "for n in (4096, 16384) (2 of 3 cells)"
