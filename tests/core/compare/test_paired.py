import pytest

from kernelgauge.compare.paired import Round, judge_rounds, overall_verdict, rounds_of
from kernelgauge.compare.report import Side, build_report
from kernelgauge.document.schema import Result, RunDocument


def ok(value, name="norm", unit="us", **fields):
    return Result(benchmark=name, unit=unit, value=float(value), **fields)


def failed(status="error"):
    return Result(benchmark="norm", status=status, message="boom")


def judged(base, head, rounds=4, **options):
    judgement = judge_rounds([Round(base, head)] * rounds, "H100", **options)
    (item,) = judgement.items
    return item, bool(judgement.open_cells)


@pytest.mark.parametrize(
    ("base", "head", "verdict", "change"),
    [
        (ok(10), ok(11), "regressed", 0.1),
        (ok(10), ok(9), "improved", -0.1),
        (ok(10), ok(10.1), "same", 0.01),
        (ok(1000), ok(1.1, unit="ms"), "regressed", 0.1),
        (ok(100, unit="GB/s"), ok(90, unit="GB/s"), "regressed", -0.1),
        (ok(0, unit="B"), ok(0, unit="B"), "same", 0),
        (ok(0, unit="B"), ok(512, unit="B"), "regressed", None),
    ],
)
def test_verdicts_follow_units_and_directions(base, head, verdict, change):
    item, is_open = judged([base], [head])
    assert (item.verdict, is_open) == (verdict, False)
    assert item.change == (None if change is None else pytest.approx(change, abs=1e-5))


def test_a_change_stays_open_until_it_has_been_repeated():
    item, is_open = judged([ok(10)], [ok(20)], rounds=3)
    assert (item.verdict, item.base, item.head, is_open) == ("unknown", 10, 20, True)


def test_the_minimum_effect_is_the_callers():
    assert judged([ok(10)], [ok(11)], min_effect=lambda cell: 0.2)[0].verdict == "same"


def test_tainted_pairs_prove_nothing_and_are_given_up():
    sides = [ok(10)], [ok(20, tainted="another process was on the GPU")]
    assert judged(*sides, rounds=2)[1]
    item, is_open = judged(*sides)
    assert (item.verdict, item.note, is_open) == ("unknown", "tainted: another process was on the GPU", False)


@pytest.mark.parametrize(
    ("base", "head", "verdict", "already", "note"),
    [
        ([ok(1)], [failed()], "failed", False, "error: boom"),
        ([], [failed()], "failed", False, "error: boom"),
        ([failed()], [failed()], "failed", True, "error: boom"),
        ([failed()], [ok(1)], "missing", False, "at the base, error: boom"),
        ([ok(1)], [failed("skipped")], "missing", False, "skipped: boom"),
        ([], [ok(1)], "missing", False, "only at the head"),
        ([ok(1)], [], "missing", False, "only at the base"),
    ],
)
def test_cells_without_a_pair(base, head, verdict, already, note):
    item, is_open = judged(base, head, rounds=2)
    assert (item.verdict, item.already_failed, item.note, is_open) == (verdict, already, note, False)


def test_a_crash_is_tried_again_but_a_wrong_result_stands():
    assert judged([ok(1)], [failed()], rounds=1)[1]
    later = [Round([ok(1)], [ok(1)])] * 2
    for status, verdict in (("error", "same"), ("incorrect", "failed")):
        (item,) = judge_rounds([Round([ok(1)], [failed(status)]), *later], "H100").items
        assert item.verdict == verdict


def test_a_cell_that_starts_to_crash_after_a_first_value_is_not_passed():
    rounds = [Round([ok(1)], [ok(1)]), *[Round([ok(1)], [failed()])] * 2]
    judgement = judge_rounds(rounds, "H100")
    assert [item.verdict for item in judgement.items] == ["failed"]
    assert not judgement.open_cells


def test_a_failure_beside_a_neighbour_is_tried_again_and_blames_nobody():
    crowded = Result(benchmark="norm", status="error", message="out of memory", tainted="a neighbour")
    for base in ([ok(1)], [crowded]):
        assert judged(base, [crowded], rounds=2)[1]
        item, is_open = judged(base, [crowded], rounds=3)
        assert (item.verdict, item.note, is_open) == ("unknown", "tainted: a neighbour", False)
    rounds = [Round([ok(1)], [crowded])] * 2 + [Round([ok(1)], [ok(1)])] * 2
    assert [item.verdict for item in judge_rounds(rounds, "H100").items] == ["same"]


def test_later_rounds_may_leave_out_decided_cells():
    full = Round([ok(1), ok(1, "rope")], [ok(1), ok(2, "rope")])
    assert {cell.benchmark for cell in judge_rounds([full] * 2, "H100").open_cells} == {"rope"}
    items = judge_rounds([full] * 2 + [Round(full.base[1:], full.head[1:])] * 2, "H100").items
    assert [item.verdict for item in items] == ["same", "regressed"]


@pytest.mark.parametrize(
    ("timing", "verdict"), [(ok(10), "clean"), (ok(20), "suspected"), (ok(10, tainted="a neighbour"), "unknown")]
)
def test_unchanged_memory_does_not_pass_for_undecided_timings(timing, verdict):
    memory = ok(512, unit="B")
    items = judge_rounds([Round([ok(10), memory], [timing, memory])] * 3, "H100").items
    assert overall_verdict(build_report(None, Side(name="a", commit="a"), items, []), lambda _: 0.02) == verdict


def test_no_rounds_give_no_items():
    assert judge_rounds([], "H100").items == []


def test_documents_come_back_as_rounds_in_order():
    def document(number, side):
        pair = {"id": f"x/{number}", "side": side}
        return RunDocument(schema=1, id="1", commit={"sha": "a"}, device={"name": "g"}, pair=pair, results=[ok(number)])

    documents = [document(number, side) for side in ("head", "base") for number in (10, 2)] + [document(3, "base")]
    assert [one.base[0].value for one in rounds_of(documents)] == [2, 10]


@pytest.mark.parametrize(
    ("error", "cells", "is_old"),
    [
        ("OSError: /tmp/b/plot.png is over 20 MB (bench.py, line 12)", 2, True),
        ("ZeroDivisionError (mylib.py, line 2)", 1, False),
        ("ZeroDivisionError (mylib.py, line 2)", 3, True),
    ],
)
def test_a_script_that_crashes_at_the_base_can_still_be_broken(error, cells, is_old):
    def side(message, count):
        return [
            *(ok(1, params={"n": n}) for n in range(count)),
            Result(benchmark="bench", status="error", message=message),
        ]

    base = side("OSError: /tmp/a/plot.png is over 10 MB (bench.py, line 9)", 2)
    items = judge_rounds([Round(base, side(error, cells))] * 2, "H100").items
    assert [item.already_failed for item in items if item.verdict == "failed"] == [is_old]
