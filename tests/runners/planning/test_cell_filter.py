import contextlib
import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kernelgauge.document.cells import Cell, filter_terms, format_params
from kernelgauge.errors import UserError
from kernelgauge_runners.planning.cell_filter import CellFilter
from kernelgauge_runners.planning.filter_parser import parse_filter

WORDS = st.text(max_size=6)
CELL = Cell(
    "silu_and_mul",
    {"dim": 4096, "ratio": 0.25, "neox": True, "dtype": "bfloat16", "bias": None, "shape": "[8, 2]", "one": 1},
    "triton",
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dim=4096", True),
        ("dim == 4096.0", True),
        ("dim=409", False),
        ("dim='4096'", False),
        ("dim!=4096", False),
        ("dim>=4096 and dim<4097", True),
        ("dim>4096", False),
        ("ratio<=2.5e-1", True),
        ("dtype>1", False),
        ("neox=true, neox=True, bias=null, bias=None", True),
        ("neox=1", False),
        ("one=true", False),
        ("neox>0", False),
        ("benchmark=silu* and provider=triton", True),
        ("benchmark='silu*'", False),
        ('shape="[8, 2]"', True),
        ("dim in (1024, 4096), provider not in (torch, compile)", True),
        ("dim=4096 or dim=1 and provider=torch", True),
        ("(dim=4096 or dim=1) and provider=torch", False),
        ("not dim=1 and provider=torch", False),
        ("heads=8", False),
        ("heads!=8", False),
        ("not heads=8", True),
        ("dtype=or or dtype in (in, not, bf*)", True),
        ("notes=1 or dim=4096", True),
    ],
)
def test_meaning(text, expected):
    assert parse_filter(text).matches(CELL) is expected
    assert CellFilter(*json.loads(json.dumps(parse_filter(text)))).matches(CELL) is expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("triton", "needs =, !="),
        ("dim=", "needs a value at its end"),
        ("dim>big", "needs a number at 'big'"),
        ("dim=1 provider=torch", "'and', 'or' or the end at 'provider'"),
        ("dim=1 android=2", "'and', 'or' or the end at 'android'"),
        ("dim=1 and", "needs a name at its end"),
        ("dim not 1", "needs 'in' at '1'"),
        ("dim in 1", r"needs '\(' at '1'"),
        ("not " * 5000 + "dim=1", "nested too deeply"),
        ("(dim=1", r"needs '\)'"),
        ("dtype='bf", "stray '"),
        ("(" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_are_named(text, cause):
    with pytest.raises(UserError, match=cause):
        parse_filter(text)


def test_a_misspelt_name_is_refused():
    with pytest.raises(UserError, match="'dims', which is not one of benchmark, dim, provider"):
        parse_filter("not dims=1").check_names(["dim"])


VALUES = st.one_of(
    st.integers(), st.floats(allow_nan=False, allow_infinity=False), st.booleans(), st.none(), st.just("fp8_e4m3")
)


@given(VALUES, VALUES)
def test_printed_params_select_their_cell_and_no_other(first, second):
    cell, other = Cell("b", {"x": first, "y": 1}, ""), Cell("b", {"x": second, "y": 1}, "")
    selection = parse_filter(format_params(cell.params))
    assert selection.matches(cell)
    assert selection.matches(other) == (cell == other)


@given(st.lists(st.sampled_from([*"=<>!(),'\"*[ ²", "dim", "1", "and", "or", "not", "in", "1e999"])))
def test_any_text_is_understood_or_refused(words):
    with contextlib.suppress(UserError):
        assert parse_filter(" ".join(words)).matches(CELL) in (True, False)


@given(st.dictionaries(WORDS, WORDS | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False)))
@example({"not": "in", "size": 'a "b"', "it's": "*", "both": "'\""})
def test_the_terms_written_for_a_cell_select_it(params):
    wanted = parse_filter(", ".join(filter_terms({**params, "provider": "triton"})))
    assert wanted.matches(Cell("add", params, "triton"))
    assert not wanted.matches(Cell("add", params, "torch"))


def test_a_term_for_a_text_does_not_select_the_constant_of_that_name():
    assert not parse_filter(*filter_terms({"bias": "None"})).matches(CELL)
