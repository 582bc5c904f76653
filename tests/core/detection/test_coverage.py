"""Short histories, gaps, shards, repeats and tainted cells."""

import numpy as np
import pytest

from kernelgauge.detection.window import Series
from tests.core.detection.histories import History, confirmed, matrix


@pytest.mark.parametrize("spread", [0.006, None])
@pytest.mark.parametrize("noise", [0.003, 0.05])
def test_two_points_of_history_raise_no_flood(noise, spread):
    alerts = [History(3, noise=noise, spread=spread, seed=seed).ever() for seed in range(10)]
    assert max(map(len, alerts)) <= 1
    assert not any(map(confirmed, alerts))


@pytest.mark.parametrize("baseline", [3, 4, 5])
@pytest.mark.parametrize("where", [{}, {"dim": 4096}, {"dim": 4096, "batch": 16}], ids=["all", "slice", "cell"])
def test_a_new_project_sees_a_clear_step_at_once(baseline, where):
    for seed in range(5):
        history = History(baseline + 3, matrix(["silu"], ["triton", "torch", "compile"]), seed=seed)
        history.scale(baseline, 1.2, "silu", provider="triton", **where)
        assert history.alerts(baseline + 1) == [(baseline, "silu", "regression", "suspected")]
        assert history.alerts() == [(baseline, "silu", "regression", "confirmed")]


def test_a_busy_processor_confirms_nothing():
    raised = set()
    for seed in range(8):
        history = History(20, matrix(["silu"], ["torch", "compile"]), noise=0.05, spread=0.04, seed=seed)
        load = history.random.exponential(0.15, (20, 1))
        history.values *= 1 + load * history.random.exponential(1, history.values.shape) + load
        raised |= {(seed, *alert) for alert in history.ever()}
    assert {alert[4] for alert in raised} <= {"suspected"}
    assert sum(alert[3] == "regression" for alert in raised) <= 0.15 * 8 * 20


def test_unmeasured_commits_make_a_range_that_a_late_result_narrows():
    history = History(40).scale(23, 1.2, "norm")
    kept = [*range(20), *range(27, 40)]
    assert [(change.base_commit, change.commit) for change in history.only(kept).changes()] == [(19, 27)]
    narrowed = history.only(sorted([*kept, 22, 24])).changes()
    assert [(change.base_commit, change.commit) for change in narrowed] == [(22, 24)]


def test_cells_measured_only_nightly_join_the_alert_of_the_quick_ones():
    history = History(80).scale(53, 1.2, "norm")
    history.values[np.ix_(np.arange(80) % 8 != 0, ~history.cells(dim=4096))] = np.nan
    [change] = history.changes()
    assert (change.base_commit, change.commit, len(change.cells)) == (52, 53, 18)
    assert {(cell.base_run, cell.run) for cell in change.cells} == {(52, 53), (48, 56)}


@pytest.mark.parametrize("period", [20, 100])
def test_a_rare_benchmark_has_its_own_history_beside_a_frequent_one(period):
    history = History(8 * period + 1, matrix(["norm", "gemm"])).scale(5 * period, 2, "gemm")
    history.values[np.ix_(history.commits % period != 0, history.cells("gemm"))] = np.nan
    [change] = next(history.follow([len(history.values)]))
    assert (change.base_commit, change.commit, change.status) == (4 * period, 5 * period, "confirmed")


def test_a_partial_run_makes_nothing_look_fixed_or_faster():
    history = History(40).scale(20, 1.2, "norm", dim=8192)
    history.values[:, history.cells(dim=8192)] *= 50
    history.values[30:, history.cells(dim=8192)] = np.nan
    assert history.ever(22) == {(20, "norm", "regression", "confirmed")}


def test_new_cells_are_no_change():
    history = History(40)
    history.values[:, history.cells(dim=8192)] *= 50
    history.values[:25, history.cells(dim=8192)] = np.nan
    assert history.ever() == set()


def test_shards_give_the_alerts_of_whole_runs():
    whole = History(30).scale(20, 1.1, "norm").scale(slice(10, 15), 1.2, "rope", dim=1024)
    sharded = History(90, commits=np.repeat(np.arange(30), 3))
    sharded.values = np.repeat(whole.values, 3, axis=0)
    sharded.values[np.arange(90)[:, None] % 3 != np.arange(len(whole.series)) % 3] = np.nan
    assert sharded.alerts() == whole.alerts() != []
    assert sharded.alerts(63) == whole.alerts(21)
    assert {cell.run for cell in sharded.changes()[1].cells} == {60, 61, 62}


def test_repeats_confirm_or_dismiss():
    commits = [*range(20), 20, 20]
    assert History(22, commits=commits).scale(20, 1.1, "norm").alerts() == [(20, "norm", "regression", "confirmed")]
    assert History(22, commits=commits).scale([20], 1.1, "norm").alerts() == []


def test_a_stray_among_repeats_is_no_change():
    assert History(23, commits=[*range(20), 20, 20, 20]).scale([22], 1.3, "norm").alerts() == []


def test_repeats_sharpen_the_estimate():
    history = History(28, noise=0.01, commits=[*range(20), *[20] * 8]).scale(20, 1.2, "norm", dim=1024, batch=1)
    once, often = (np.ptp(history.changes(stop)[0].cells[0].interval) for stop in (21, 28))
    assert often < once / 2


def test_tainted_cells_never_confirm():
    history = History(26).scale(20, 1.2, "norm")
    history.tainted[21:] = True
    assert history.alerts() == [(20, "norm", "regression", "suspected")]


def test_tainted_cells_enter_no_baseline():
    history = History(30).scale(slice(5, 25), 0.5, "norm")
    history.tainted[5:25] = history.cells("norm")
    assert history.ever() == set()


@pytest.mark.parametrize(("runs", "series"), [(0, 0), (0, 2), (3, 0), (3, 2)])
def test_a_window_with_nothing_in_it(runs, series):
    history = History(runs, [Series("norm", {"n": n}) for n in range(series)])
    history.values[:] = np.nan
    assert history.changes() == []


def test_five_runs_and_then_one_far_later_are_enough_to_suspect():
    history = History(6, commits=[*range(5), 31]).scale(5, 1.05, "norm", dim=4096)
    assert [(change.base_commit, change.commit, change.status) for change in history.changes()] == [
        (4, 31, "suspected")
    ]
