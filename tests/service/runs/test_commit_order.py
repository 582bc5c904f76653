from datetime import datetime, timedelta, timezone

from hypothesis import given
from hypothesis import strategies as st

from kernelgauge_service.runs.commit_order import Times, order_commits

START = datetime(2026, 1, 1, tzinfo=timezone.utc)


def order(hours, parents="", received=None):
    """`parents` is pairs of a child and its parent, such as "ba cb"."""
    times = {}
    for sha, hour in hours.items():
        arrival = START + timedelta(hours=(received or {}).get(sha, 1000))
        times[sha] = Times(None if hour is None else START + timedelta(hours=hour), arrival, arrival)
    return "".join(order_commits(times, dict(parents.split())))


def test_ancestry_then_time_then_sha():
    assert order({"a": 3, "b": 2, "c": 1}, "ba cb") == "abc"
    assert order({"a": 3, "b": 2, "c": 1}) == "cba"
    assert order({"c": 1, "a": 1, "b": 1}) == "abc"


def test_time_fills_the_gaps_in_ancestry():
    assert order({"a": 1, "b": 2, "m": 3, "y": 5, "z": 6}, "ba yx zy") == "abmxyz"


def test_a_wrong_clock_does_not_drag_a_chain_past_later_ones():
    assert order({"a": 1, "b": 900, "c": 3, "d": 4, "y": 8, "z": 9}, "ba cb dc zy").startswith("abc")
    assert order({"a": 1, "b": 2, "x": 7, "y": -900, "z": 9}, "ba yx zy").endswith("abyz")


def test_without_any_commit_time_the_first_run_decides():
    assert order({"a": None, "b": None}, received={"a": 2, "b": 1}) == "ba"


def test_a_newer_side_takes_over_once_it_is_built_on():
    assert order({"a": 1, "b": 2, "c": 3, "x": 4}, "ba cb xa") == "abc"
    assert order({"a": 1, "b": 2, "c": 3, "x": 4, "y": 5}, "ba cb xa yx") == "axy"
    assert order({"a": 1, "b": 2, "x": 4}, "ba xa") == "ab"
    assert order({"a": 1, "b": 2, "c": 5, "x": 4}, "ba cb xa") == "abc"
    assert order({"a": 1, "x": 9000, "b": 3, "c": 4}, "xa ba cb", received={"x": 2}) == "abc"


SHAS = st.sampled_from("abcdefgh")


@given(st.dictionaries(SHAS, st.none() | st.integers(0, 5)), st.dictionaries(SHAS, SHAS), st.randoms())
def test_any_graph_gives_each_commit_once_whatever_the_order_of_arrival(hours, parents, random):
    links = " ".join(child + parent for child, parent in parents.items())
    line = order(hours, links)
    assert len(set(line)) == len(line)
    assert bool(line) == bool(hours)
    assert order(dict(random.sample(sorted(hours.items()), len(hours))), links) == line
    if all(parent < child for child, parent in parents.items()):
        assert all(line.index(parents[sha]) < line.index(sha) for sha in line if sha in parents)
