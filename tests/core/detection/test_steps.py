import numpy as np
import pytest

from kernelgauge.detection import steps
from kernelgauge.detection.window import Series
from tests.core.detection.histories import BATCHES, History, confirmed, matrix

ONE = [Series("norm", {})]


def test_a_quiet_history_raises_nothing():
    assert History(60).ever() == set()


def test_a_step_is_raised_at_once_and_confirmed_by_the_next_run():
    history = History(30).scale(20, 1.12, "silu", dim=4096)
    assert history.alerts(20) == []
    assert history.alerts(21) == [(20, "silu", "regression", "suspected")]
    assert history.alerts(22) == [(20, "silu", "regression", "confirmed")]
    assert {alert[:3] for alert in history.ever()} == {(20, "silu", "regression")}


def test_a_change_lists_its_cells_worst_first_with_levels_and_an_interval():
    history = History(30).scale(20, 1.1, "silu", dim=4096).scale(20, 1.2, "silu", dim=4096, batch=16)
    [change] = history.changes()
    assert (change.base_commit, change.cause, change.drift) == (19, "code", False)
    assert {cell.series for cell in change.cells} == set(np.flatnonzero(history.cells("silu", dim=4096)))
    worst = change.cells[0]
    assert history.series[worst.series].params == {"batch": 16, "dim": 4096}
    assert (worst.before, worst.after) == pytest.approx((100, 132), rel=0.003)
    assert 0.31 < worst.interval[0] < worst.change < worst.interval[1] < 0.33
    assert (worst.base_run, worst.run, worst.worse) == (19, 20, True)


def test_intervals_hold_the_true_change_about_nineteen_times_in_twenty():
    cells = [
        cell
        for seed in range(15)
        for cell in History(30, noise=0.01, seed=seed).scale(22, 1.2, "silu").changes()[0].cells
    ]
    assert len(cells) == 15 * 18
    assert 0.92 <= np.mean([cell.interval[0] <= 0.2 <= cell.interval[1] for cell in cells]) < 1


def test_a_single_cell_is_enough():
    history = History(30).scale(20, 1.04, "rope", dim=1024, batch=4)
    assert history.alerts(21) == [(20, "rope", "regression", "suspected")]
    [change] = history.changes()
    assert (change.status, len(change.cells)) == ("confirmed", 1)


def test_neighbouring_cells_together_reveal_what_none_shows_alone():
    pooled = History(44, noise=0.03, spread=None).scale(40, 1.05, "silu")
    assert pooled.alerts() == [(40, "silu", "regression", "confirmed")]
    pooled.series = [Series(f"case{index}", {}) for index in range(len(pooled.series))]
    assert len(confirmed(pooled.alerts())) <= 1


@pytest.mark.parametrize("gap", [1, 2, 3, 8])
def test_a_big_step_does_not_hide_the_next(gap):
    history = History(36).scale(20, 3, "norm").scale(20 + gap, 1.05, "norm")
    assert history.alerts() == [(20, "norm", "regression", "confirmed"), (20 + gap, "norm", "regression", "confirmed")]
    assert history.changes()[1].cells[0].change == pytest.approx(0.05, abs=0.012)


@pytest.mark.parametrize(("first", "second"), [(5, 0.8), (2, 1.25), (0.2, 1.27)])
def test_a_step_two_runs_later_does_not_hide_the_first(first, second):
    history = History(40).scale([5, 11], 1.3, "norm", dim=1024, batch=16)  # strays, after which two runs are too few
    history.scale(20, first, "norm", dim=4096).scale(22, second, "norm", dim=4096)
    assert history.alerts()[0] == (20, "norm", "regression" if first > 1 else "improvement", "confirmed")


def test_consecutive_commits_that_slow_different_cells_are_told_apart():
    history = History(30).scale(20, 1.1, "norm", dim=1024).scale(21, 1.1, "norm", dim=8192)
    assert [(change.commit, len(change.cells)) for change in history.changes()] == [(20, 6), (21, 6)]


@pytest.mark.parametrize("series", [ONE, matrix()], ids=["one series", "matrix"])
def test_a_spike_is_suspected_and_then_gone(series):
    history = History(30, series).scale([20], 1.3, "norm")
    assert history.alerts(21) == [(20, "norm", "regression", "suspected")]
    assert history.ever(22) == set()


def test_an_earlier_spike_does_not_delay_a_real_step():
    history = History(31).scale([12], 1.3, "norm").scale(30, 1.2, "norm")
    assert history.alerts() == [(30, "norm", "regression", "suspected")]


def test_a_stray_in_the_first_run_is_no_baseline():
    assert History(20).scale([0], 0.7, "norm").ever() == set()


def test_a_change_below_the_minimum_effect_is_not_reported():
    assert History(40, noise=0.001).scale(20, 1.015, "norm").ever() == set()
    assert History(40, matrix(min_effect=0.1)).scale(20, 1.08, "norm").ever() == set()
    strict = History(40, matrix(min_effect=0.005), noise=0.001, spread=0.001).scale(20, 1.01, "norm")
    assert strict.alerts() == [(20, "norm", "regression", "confirmed")]


def test_a_commit_that_helps_some_cells_and_hurts_others_is_one_regression():
    history = History(30).scale(20, 0.5, "norm", batch=BATCHES[:3]).scale(20, 1.06, "norm", batch=1024)
    [change] = history.changes()
    assert (change.kind, change.status) == ("regression", "confirmed")
    assert [cell.worse for cell in change.cells] == [True] * 3 + [False] * 9


def test_a_higher_is_better_metric_regresses_downwards():
    history = History(30, matrix(better="higher")).scale(20, 0.8, "norm").scale(20, 1.2, "rope")
    assert history.alerts() == [(20, "norm", "regression", "confirmed"), (20, "rope", "improvement", "confirmed")]
    worst = history.changes()[0].cells[0]
    assert worst.interval[0] < worst.change == pytest.approx(-0.2, abs=0.005)


@pytest.mark.parametrize("factor", [1.03, 2])
def test_a_constant_history_then_a_change(factor):
    history = History(12, ONE, noise=0, spread=None).scale(10, factor)
    assert history.alerts(11) == [(10, "norm", "regression", "suspected")]
    [change] = history.changes()
    assert (change.status, change.cells[0].before, change.cells[0].after) == ("confirmed", 100, 100 * factor)


def test_a_change_from_zero_has_no_ratio():
    history = History(12, ONE, noise=0, spread=None).scale(slice(0, 8), 0)
    [cell] = history.changes()[0].cells
    assert (cell.before, cell.after, cell.change, cell.interval, cell.worse) == (0, 100, None, None, True)


def test_a_change_to_zero_is_all_of_it():
    [change] = History(12, ONE, noise=0, spread=None).scale(8, 0).changes()
    assert (change.kind, change.cells[0].after, change.cells[0].change) == ("improvement", 0, -1)


def test_a_series_of_zeros_is_quiet():
    history = History(12, noise=0, spread=None).scale(0, 0)
    assert history.ever() == set()
    assert (history.baseline().noise.measured == 0).all()


def test_negative_values_rise_towards_zero():
    [change] = History(12, ONE, noise=0, spread=None).scale(0, -1).scale(8, 0.5).changes()
    assert (change.kind, change.cells[0].before, change.cells[0].after) == ("regression", -100, -50)
    assert change.cells[0].change == pytest.approx(0.5)


@pytest.mark.parametrize("seed", range(3))
def test_screening_out_calm_series_loses_no_change(seed, monkeypatch):
    history = History(60, matrix([f"kernel{index}" for index in range(40)]), noise=0.01, seed=seed)
    for column in range(0, len(history.series), 9):
        start, stop = np.sort(history.random.integers(5, 90, 2))
        history.values[start:stop, column] *= history.random.uniform(1.01, 1.07)
    screened = history.changes()
    monkeypatch.setattr(steps, "_may_have_steps", lambda _, cost: np.ones(len(cost), bool))
    assert len(screened) > 10
    assert screened == history.changes()


def test_a_plain_step_needs_no_more_than_five_runs_on_each_side():
    history = History(40, ONE, noise=0.005, spread=None).scale([4, 11, 15, 22], 1.25).scale(slice(30, 35), 1.25)
    assert history.alerts(35) == [(30, "norm", "regression", "confirmed")]
    assert history.alerts() == [(30, "norm", "regression", "recovered")]


def test_many_series_with_two_modes_make_no_plain_step_by_luck():
    history = History(64, [Series(f"kernel{index}", {}) for index in range(300)], spread=None)
    history.values *= np.where(history.random.random(history.values.shape) < 0.5, 1.3, 1)
    assert [alert for alert in confirmed(history.alerts()) if alert[0] > 20] == []


def test_a_large_quiet_suite_raises_no_more_than_a_small_one():
    history = History(40, matrix([f"kernel{index}" for index in range(556)]))
    history.values *= np.exp(0.003 * history.random.standard_t(4, history.values.shape))
    history.scale(35, 1.1, "kernel7", dim=4096)
    assert history.alerts() == [(35, "kernel7", "regression", "confirmed")]


def test_a_cell_with_two_modes_does_not_join_its_neighbours_step_by_luck():
    history = History(46).scale(40, 1.05, "norm", dim=(1024, 4096)).scale(40, 1.05, "norm", dim=8192, batch=BATCHES[1:])
    history.scale([5, 6, 7, 14, 15, 16, 23, 24, 25, 31, 32, 33, 37, 40, 41, 43, 44, 45], 1.2, "norm", dim=8192, batch=1)
    (change,) = (one for one in history.changes() if one.commit == 40)
    assert len(change.cells) == 17
    assert change.cells[0].change == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize(("at", "runs", "found"), [(5, 2, []), (5, 3, [(5, "norm")]), (20, 2, [(20, "norm")])])
def test_a_young_series_that_steps_alone_may_have_a_second_mode(at, runs, found):
    history = History(at + runs).scale(at, 1.2, "norm", dim=8192, batch=1)
    assert [alert[:2] for alert in confirmed(history.alerts())] == found
