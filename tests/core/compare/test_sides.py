from collections import Counter

import numpy as np
import pytest

from kernelgauge.detection.window import Series
from tests.core.detection.histories import History, matrix


def two_files(history):
    return history.compare([0], [1])


def last_against(history, commit, **options):
    return history.compare(slice(None, -1), [-1], commit, **options)


def verdicts(items):
    return [item.verdict for item in items]


def having(items, verdict):
    return np.array(verdicts(items)) == verdict


def test_two_files_are_judged_by_their_samples():
    history = History(2).scale(1, 1.1, "norm", dim=1024).scale(1, 0.9, "rope").scale(1, 1.01, "silu")
    comparison = two_files(history)
    assert (having(comparison, "regressed") == history.cells("norm", dim=1024)).all()
    assert (having(comparison, "improved") == history.cells("rope")).all()
    assert comparison[0].low < 0.1 < comparison[0].high < 0.14
    assert comparison[0].change == pytest.approx(comparison[0].head / comparison[0].base - 1, abs=1e-6)


def test_one_series_with_tight_samples():
    assert verdicts(two_files(History(2, [Series("norm", {})]).scale(1, 1.05))) == ["regressed"]


def test_scattered_samples_leave_a_change_unknown():
    assert verdicts(two_files(History(2, [Series("norm", {})], spread=0.2).scale(1, 1.15))) == ["unknown"]


def test_tight_samples_from_runs_that_differ_everywhere_do_not_cry_wolf():
    counts = Counter(v for seed in range(10) for v in verdicts(two_files(History(2, noise=0.04, seed=seed))))
    assert counts["regressed"] + counts["improved"] <= 5


@pytest.mark.parametrize(("factor", "verdict"), [(1.01, "same"), (1.08, "unknown"), (1.5, "regressed")])
def test_bare_values_have_no_interval_and_need_a_large_change(factor, verdict):
    comparison = two_files(History(2, [Series("norm", {})], noise=0, spread=None).scale(1, factor))
    assert verdicts(comparison) == [verdict]
    assert comparison[0].low is None


def test_memory_is_exact():
    series = [Series("norm", {}, metric="peak_memory")]
    assert verdicts(two_files(History(2, series, noise=0, spread=None).scale(1, 1.05))) == ["regressed"]


def test_zeros_and_direction():
    history = History(2, [Series(name, {}, better="higher") for name in "abcd"], noise=0)
    history.values[:] = [[0, 0, 10, 10], [0, 5, 0, 8]]
    comparison = two_files(history)
    assert verdicts(comparison) == ["same", "improved", "regressed", "regressed"]
    assert [item.change for item in comparison] == [0, None, pytest.approx(-1), pytest.approx(-0.2, abs=1e-6)]


def test_what_is_missing_or_tainted_is_unknown():
    history = History(2).scale(1, 2)
    history.values[0, 0] = history.values[1, 1] = np.nan
    history.tainted[1, 2] = True
    comparison = two_files(history)
    assert [item.reason or item.verdict for item in comparison[:4]] == ["new", "not measured", "tainted", "regressed"]
    assert [item.base_commit for item in comparison[:2]] == [None, "0"]
    assert {item.reason for item in history.compare([], [1])} == {"no baseline", "tainted"}


def test_repeats_narrow_the_interval_and_outvote_a_stray():
    history = (
        History(10, noise=0.01, spread=None, commits=[0] * 5 + [1] * 5).scale(5, 1.06, "norm").scale([7], 2, "rope")
    )
    comparison = history.compare(slice(0, 5), slice(5, 10))
    assert (having(comparison, "regressed") == history.cells("norm")).all()
    assert np.median([item.high - item.low for item in comparison]) < 0.04


def test_a_history_tells_the_noise():
    assert having(last_against(History(41, spread=None).scale(40, 1.04, "norm"), 39), "regressed").sum() == 18
    noisy = last_against(History(41, noise=0.05, spread=0.001).scale(40, 1.04, "norm"), 39)
    assert not having(noisy, "regressed").any()


def test_card_offsets_are_removed():
    history = History(42)
    history.cards[:] = np.arange(42) % 2 + 1
    history.scale(slice(1, None, 2), 1.03)
    assert set(verdicts(last_against(history, 40))) == {"same"}
    item = last_against(history, 40)[0]
    assert (item.base, item.head) == (history.values[40, 0], history.values[41, 0])
    assert (item.change, item.expected_change) == pytest.approx((0.03, 0), abs=0.012)


def test_a_small_change_on_a_card_never_seen_is_unknown():
    history = History(21).scale(20, 1.03, "norm").scale(20, 1.1, "rope")
    history.cards[:] = [1] * 20 + [2]
    comparison = last_against(history, 19)
    assert (having(comparison, "regressed") == history.cells("rope")).all()
    assert having(comparison, "unknown")[history.cells("norm")].all()


def test_the_base_is_the_branch_as_it_was():
    history = History(41).scale(20, 1.2, "norm")
    assert having(last_against(history, 19), "regressed").sum() == 18
    assert set(verdicts(last_against(history, 20))) == {"same"}


def test_a_step_in_the_base_commit_is_not_the_head_s():
    assert set(verdicts(last_against(History(21).scale(19, 1.2, "norm"), 19))) == {"same"}


def test_a_stray_in_the_base_commit_is_ignored():
    assert set(verdicts(last_against(History(31).scale([19], 0.8, "norm"), 19))) == {"same"}


def test_an_outlier_at_the_base_hides_no_slowdown_of_its_size():
    item = last_against(History(31).scale([19, 30], 1.3, "norm"), 19)[0]
    assert (item.verdict, item.rests_on_history) == ("regressed", True)
    assert (item.change, item.expected_change) == pytest.approx((0, 0.3), abs=0.02)


@pytest.mark.parametrize(("factor", "verdict"), [(1.2, "unknown"), (0.8, "unknown"), (1, "same")])
@pytest.mark.parametrize("reason", ["distant baseline", "tainted baseline"])
def test_a_baseline_from_before_the_base_gives_no_confident_verdict(reason, factor, verdict):
    history = History(21).scale(20, factor, "norm")
    history.tainted[19] = True
    history.values[19] *= np.nan if reason == "distant baseline" else 1
    item = last_against(history, 19, exact=19)[0]
    assert (item.verdict, item.reason, item.unjudged) == (verdict, reason if factor != 1 else None, factor > 1)


def test_a_later_commit_at_the_old_level_clears_those_in_between():
    history = History(22).scale(21, 1.2, "norm")
    history.values[12:20] = np.nan
    assert last_against(history, 15, exact=15)[0].verdict == "regressed"


@pytest.mark.parametrize(("factor", "verdict"), [(1, "same"), (1.2, "unknown")])
def test_across_two_environments_a_slower_head_has_no_answer(factor, verdict):
    history = History(21).scale(20, factor, "norm")
    history.environments[:] = [1] * 20 + [2]
    item = last_against(history, 19, exact=19)[0]
    assert (item.verdict, item.unjudged) == (verdict, factor > 1)


def test_each_lane_of_a_head_is_held_against_its_own():
    history = History(42, commits=np.arange(42) // 2).scale(slice(1, None, 2), 0.7).scale([41], 1.25, "norm")
    history.environments[:] = 1 + np.arange(42) % 2
    items = history.compare(slice(40), [40, 41], exact=19)
    assert Counter((item.lane, item.verdict) for item in items) == {
        ("triton 3.1", "same"): 72,
        ("triton 3.2", "same"): 54,
        ("triton 3.2", "regressed"): 18,
    }


def test_a_revised_timer_is_not_held_against_the_old_one():
    history = History(21).scale(20, 1.2)
    history.revisions[20] = 2
    assert {(item.reason, item.unjudged) for item in last_against(history, 19, exact=19)} == {("timer revised", False)}


def test_each_series_uses_the_nearest_commit_that_measured_it():
    history = History(21)
    history.values[12:20, 0] = history.values[:19, 1] = np.nan
    comparison = last_against(history, 18)
    assert [item.base_commit for item in comparison[:3]] == ["11", None, "18"]
    assert verdicts(comparison)[:3] == ["same", "unknown", "same"]


@pytest.mark.parametrize("commits", [1, 2, 3])
def test_a_short_history_is_enough(commits):
    history = History(commits + 1).scale(commits, 1.2, "norm")
    whole = history.compare(slice(None), [-1], commits - 1)
    for comparison in (last_against(history, commits - 1), whole):
        assert (having(comparison, "regressed") == history.cells("norm")).all()


def test_a_large_suite_makes_no_more_false_verdicts():
    series = matrix([f"kernel{index}" for index in range(200)])
    comparisons = [last_against(History(31, series, noise=0.03, spread=None, seed=seed), 29) for seed in range(5)]
    assert sum(having(comparison, "regressed").sum() for comparison in comparisons) <= 1
