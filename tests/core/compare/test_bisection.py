import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgauge.compare.bisection import halfway_effects, mark_commit, next_step, worst_items
from kernelgauge.compare.paired import Round, judge_rounds
from kernelgauge.compare.report import Item
from kernelgauge.document.schema import Result


def search(length, culprit, broken=()):
    chain, marks = list(map(str, range(length + 1))), {}
    while (step := next_step(chain, marks)).commit:
        number = int(step.commit)
        assert step.commit not in marks
        marks[step.commit] = "skip" if number in broken else "bad" if number >= culprit else "good"
    return [int(sha) for sha in step.suspects], len(marks)


def item(verdict, head=11, dim=1, benchmark="norm"):
    return Item(
        verdict, "H100", benchmark, {"dim": dim}, "", True, metric="latency", better="lower", base=10, head=head
    )


@given(st.data(), st.integers(1, 200))
def test_without_skips_it_takes_the_logarithm(data, length):
    culprit = data.draw(st.integers(1, length))
    suspects, steps = search(length, culprit)
    assert suspects == [culprit]
    assert steps <= math.ceil(math.log2(length))


@given(st.data(), st.integers(2, 60))
def test_with_skips_it_leaves_only_what_cannot_be_told_apart(data, length):
    culprit = data.draw(st.integers(1, length))
    broken = data.draw(st.sets(st.integers(1, length - 1)))
    suspects, _ = search(length, culprit, broken)
    assert culprit in suspects
    assert set(suspects[:-1]) <= broken


@pytest.mark.parametrize("culprit", [10, 120])
def test_it_leaves_a_broken_stretch_quickly(culprit):
    suspects, steps = search(128, culprit, range(45, 85))
    assert suspects == [culprit]
    assert steps <= 12


def test_the_worst_benchmark_is_followed():
    items = [item("regressed"), item("regressed", 12, 2, "rope"), item("regressed", 15, 3), item("failed", dim=4)]
    assert [one.params["dim"] for one in worst_items(items)] == [3, 1]
    assert worst_items(items[3:]) == items[3:]
    assert worst_items([item("same"), item("improved", 5)]) == []


def test_halfway_is_on_the_scale_of_ratios():
    followed = item("regressed", 12.1)
    assert halfway_effects([followed])(followed.cell) == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("verdicts", "mark"),
    [
        (["regressed", "regressed", "same"], "bad"),
        (["same", "improved", "regressed"], "good"),
        (["regressed", "unknown", "unknown"], "bad"),
        (["regressed", "same", "same"], "bad"),
        (["same", "regressed", "regressed"], "good"),
        (["unknown", "regressed", "same"], "bad"),
        (["failed", "failed", "missing"], "skip"),
    ],
)
def test_the_worst_series_with_an_answer_decides(verdicts, mark):
    followed = [item("regressed", dim=dim) for dim in range(3)]
    items = [item(verdict, dim=dim) for dim, verdict in enumerate(verdicts)]
    assert mark_commit(followed, [*items, item("regressed", dim=9)]) == mark


RUNS = Result(benchmark="norm", params={"dim": 1}, unit="us", value=1.0)
FAILS = Result(benchmark="norm", params={"dim": 1}, status="error")
SCRIPT_CRASHES = Result(benchmark="bench", status="error")


@pytest.mark.parametrize(
    ("good_end", "commit", "mark"),
    [
        ([RUNS], [FAILS], "bad"),
        ([], [FAILS], "bad"),
        ([RUNS], [RUNS], "good"),
        ([], [RUNS], "good"),
        ([], [], "good"),
        ([FAILS], [FAILS], "skip"),
        ([RUNS], [SCRIPT_CRASHES], "skip"),
        ([], [SCRIPT_CRASHES], "skip"),
        ([RUNS], [FAILS.model_copy(update={"status": "skipped"})], "skip"),
        ([RUNS], [FAILS.model_copy(update={"tainted": "a neighbour"})], "skip"),
    ],
)
def test_a_failure_is_followed_by_whether_the_cell_runs(good_end, commit, mark):
    assert mark_commit([item("failed")], judge_rounds([Round(good_end, commit)] * 2, "H100").items) == mark
