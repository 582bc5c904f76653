import html
import json

from hypothesis import given
from hypothesis import strategies as st

from kernelgauge.document.cells import normalise_params
from kernelgauge_dashboard.axes import axis_values, longest_axis, select_line, value_key, varying_axes
from kernelgauge_dashboard.figures.style import label

scalars = st.none() | st.booleans() | st.integers(-2, 2) | st.sampled_from([0.5, "1", "true", "", '"1"', "a", " a"])
matrices = st.lists(
    st.fixed_dictionaries({"a": scalars, "b": scalars, "c": scalars}),
    min_size=1,
    unique_by=lambda case: json.dumps(case, sort_keys=True),
)


@given(scalars, scalars)
def test_only_equal_values_share_a_key(one, other):
    assert (value_key(one) == value_key(other)) == (json.dumps(one) == json.dumps(other))


@given(matrices, st.dictionaries(st.sampled_from("bc"), scalars.map(value_key)))
def test_any_choice_gives_a_line_with_one_case_at_each_step(cases, wanted):
    selectors, kept = select_line(cases, "a", wanted)

    steps = [value_key(cases[index]["a"]) for index in kept]
    assert 0 < len(steps) == len(set(steps))
    assert all(value_key(cases[index][s.axis]) == s.chosen for s in selectors for index in kept)


def test_an_axis_that_is_linked_to_x_is_left_free():
    cases = [{"hidden": 64 * heads, "heads": heads, "mode": mode} for heads in (8, 16, 32) for mode in ("fwd", "bwd")]

    selectors, kept = select_line(cases, "hidden", {"mode": "bwd"})

    assert [selector.axis for selector in selectors] == ["mode"]
    assert kept == [1, 3, 5]


def test_numbers_rise_and_make_the_default_axis():
    cases = [normalise_params({"mode": mode, "n": n, "eps": 0.1}) for mode in "cba" for n in (1024, 64.0)]

    assert varying_axes(cases) == ["mode", "n"]
    assert longest_axis(cases, ["mode", "n"]) == "n"
    assert [*axis_values(cases, "n"), *axis_values(cases, "mode")] == ["64", "1024", "c", "b", "a"]


@given(st.text("<>&%{};#amplt3", max_size=60))
def test_a_label_holds_no_markup_and_loses_nothing(text):
    assert not set(label(text)) & set("<>%")
    assert html.unescape(label(text)) == text
