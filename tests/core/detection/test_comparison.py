from collections import Counter

import numpy as np
import pytest

from kernelgauge.detection import Series, compare_runs, compare_with_history
from tests.core.detection.histories import History, matrix


def two_files(history):
    return compare_runs(history.rows([0]), history.rows([1]))


def last_against(history, commit):
    return compare_with_history(history.rows(slice(None, -1)), commit, history.rows([-1]))


def having(comparison, verdict):
    return np.array(comparison.verdicts) == verdict


def test_two_files_are_judged_by_their_samples():
    history = History(2).scale(1, 1.1, "norm", dim=1024).scale(1, 0.9, "rope").scale(1, 1.01, "silu")
    comparison = two_files(history)
    assert (having(comparison, "regressed") == history.cells("norm", dim=1024)).all()
    assert (having(comparison, "improved") == history.cells("rope")).all()
    assert comparison.low[0] < 0.1 < comparison.high[0] < 0.14
    assert comparison.change[0] == pytest.approx(comparison.after[0] / comparison.before[0] - 1, abs=1e-6)


def test_one_series_with_tight_samples():
    assert two_files(History(2, [Series("norm", {})]).scale(1, 1.05)).verdicts == ["regressed"]


def test_scattered_samples_leave_a_change_unknown():
    assert two_files(History(2, [Series("norm", {})], spread=0.2).scale(1, 1.15)).verdicts == ["unknown"]


def test_tight_samples_from_runs_that_differ_everywhere_do_not_cry_wolf():
    verdicts = Counter(v for seed in range(10) for v in two_files(History(2, noise=0.04, seed=seed)).verdicts)
    assert verdicts["regressed"] + verdicts["improved"] <= 5


@pytest.mark.parametrize(("factor", "verdict"), [(1.01, "same"), (1.08, "unknown"), (1.5, "regressed")])
def test_bare_values_have_no_interval_and_need_a_large_change(factor, verdict):
    comparison = two_files(History(2, [Series("norm", {})], noise=0, spread=None).scale(1, factor))
    assert comparison.verdicts == [verdict]
    assert np.isnan(comparison.low).all()


def test_memory_is_exact():
    series = [Series("norm", {}, metric="peak_memory")]
    assert two_files(History(2, series, noise=0, spread=None).scale(1, 1.05)).verdicts == ["regressed"]


def test_zeros_and_direction():
    history = History(2, [Series(name, {}, better="higher") for name in "abcd"], noise=0)
    history.values[:] = [[0, 0, 10, 10], [0, 5, 0, 8]]
    comparison = two_files(history)
    assert comparison.verdicts == ["same", "improved", "regressed", "regressed"]
    assert comparison.change == pytest.approx([0, np.nan, -1, -0.2], nan_ok=True, abs=1e-6)


def test_what_is_missing_or_tainted_is_unknown():
    history = History(2).scale(1, 2)
    history.values[0, 0] = history.values[1, 1] = np.nan
    history.tainted[1, 2] = True
    comparison = two_files(history)
    assert comparison.verdicts[:4] == ["unknown", "unknown", "unknown", "regressed"]
    assert comparison.base_commits[:2].tolist() == [-1, 0]
    assert set(compare_runs(history.rows([]), history.rows([1])).verdicts) == {"unknown"}


def test_repeats_narrow_the_interval_and_outvote_a_stray():
    history = History(10, noise=0.01, spread=None).scale(5, 1.06, "norm").scale([7], 2, "rope")
    comparison = compare_runs(history.rows(slice(0, 5)), history.rows(slice(5, 10)))
    assert (having(comparison, "regressed") == history.cells("norm")).all()
    assert np.median(comparison.high - comparison.low) < 0.04


def test_a_history_tells_the_noise():
    assert having(last_against(History(41, spread=None).scale(40, 1.04, "norm"), 39), "regressed").sum() == 18
    noisy = last_against(History(41, noise=0.05, spread=0.001).scale(40, 1.04, "norm"), 39)
    assert not having(noisy, "regressed").any()


def test_card_offsets_are_removed():
    history = History(42)
    history.cards[:] = np.arange(42) % 2 + 1
    history.scale(slice(1, None, 2), 1.03)
    assert set(last_against(history, 40).verdicts) == {"same"}
    assert set(compare_runs(history.rows([40]), history.rows([41]), history.rows(slice(0, 40))).verdicts) == {"same"}


def test_a_small_change_on_a_card_never_seen_is_unknown():
    history = History(21).scale(20, 1.03, "norm").scale(20, 1.1, "rope")
    history.cards[:] = [1] * 20 + [2]
    comparison = last_against(history, 19)
    assert (having(comparison, "regressed") == history.cells("rope")).all()
    assert having(comparison, "unknown")[history.cells("norm")].all()


def test_the_base_is_the_branch_as_it_was():
    history = History(41).scale(20, 1.2, "norm")
    assert having(last_against(history, 19), "regressed").sum() == 18
    assert set(last_against(history, 20).verdicts) == {"same"}


def test_a_step_in_the_base_commit_is_not_the_head_s():
    assert set(last_against(History(21).scale(19, 1.2, "norm"), 19).verdicts) == {"same"}


def test_a_stray_in_the_base_commit_is_ignored():
    assert set(last_against(History(31).scale([19], 0.8, "norm"), 19).verdicts) == {"same"}


def test_each_series_uses_the_nearest_commit_that_measured_it():
    history = History(21)
    history.values[12:20, 0] = history.values[:19, 1] = np.nan
    comparison = last_against(history, 18)
    assert comparison.base_commits[:3].tolist() == [11, -1, 18]
    assert comparison.verdicts[:3] == ["same", "unknown", "same"]


@pytest.mark.parametrize("commits", [1, 2, 3])
def test_a_short_history_is_enough(commits):
    history = History(commits + 1).scale(commits, 1.2, "norm")
    whole = compare_with_history(history.window(), commits - 1, history.rows([-1]))
    for comparison in (last_against(history, commits - 1), whole):
        assert (having(comparison, "regressed") == history.cells("norm")).all()


def test_a_large_suite_makes_no_more_false_verdicts():
    series = matrix([f"kernel{index}" for index in range(200)])
    comparisons = [last_against(History(31, series, noise=0.03, spread=None, seed=seed), 29) for seed in range(5)]
    assert sum(having(comparison, "regressed").sum() for comparison in comparisons) <= 1
